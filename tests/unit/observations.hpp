#pragma once

#include "machines.hpp"
#include "model/observation.hpp"
#include "plan/rank_environment.hpp"

namespace rankbind {

/// `four_gpus`, with a second active port on mlx5_0, and an Ethernet interface.
inline Topology checked_node() {
  Topology node = four_gpus();
  node.nics[0].active_ports = {1, 2};
  for (const char* name : {"lo", "eth0"}) {
    node.nics.push_back({.name = name, .kind = NicKind::ethernet, .active_ports = {1}});
  }
  return node;
}

/// What the kernel would report of a process that has its plan.
inline Observation bound_as(const RankPlan& rank) {
  return {.cpus = rank.cpus,
          .policy = policy_of(rank),
          .environment = environment_of(rank, {}),
          .topology = checked_node()};
}

/// Something that happens to a process, or to its node.
using Change = std::function<void(Observation&)>;

inline Change with_cpus(const char* list) {
  return [list](Observation& seen) { seen.cpus = CpuSet::parse(list); };
}

/// A null value removes the variable.
inline Change with_variable(const char* name, const char* value) {
  return [=](Observation& seen) {
    seen.environment.erase(name);
    if (value != nullptr) seen.environment[name] = value;
  };
}

inline Observation changed(Observation seen, const std::vector<Change>& changes) {
  for (const Change& change : changes) change(seen);
  return seen;
}

}  // namespace rankbind
