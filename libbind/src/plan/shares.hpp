#pragma once

#include <string>
#include <vector>

#include "plan/cpu_shares.hpp"
#include "plan/gpu_choice.hpp"
#include "plan/nic_choice.hpp"

namespace rankbind {

/// The hardware that falls to one rank.
struct Share {
  Team team;
  Claim claim;
  CpuSet cpus;
  NicShare nics;
  /// Whether another rank has one of the same cores, or even one of the same CPUs.
  bool shares_core = false;
  bool shares_cpu = false;
};

/// Deals the pool and the NICs out to ranks whose GPUs are settled. Without GPUs, teams are empty.
std::vector<Share> deal_shares(const Topology& topology, const CpuLayout& layout,
                               const Request& request, const CpuSet& pool, const Nics& nics,
                               std::vector<Team> teams);

struct MemoryChoice {
  NodeSet nodes;
  /// Nodes of the CPUs that the job may not use. `nodes` has the nearest others in their place.
  NodeSet forbidden;
};

MemoryChoice choose_memory(const Topology& topology, const CpuSet& cpus);

}  // namespace rankbind
