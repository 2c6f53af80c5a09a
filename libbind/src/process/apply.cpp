#include "process/apply.hpp"

#include "base/format.hpp"
#include "rankbind/error.hpp"

namespace rankbind {

Observation observe() {
  Observation seen{kernel::affinity(), kernel::memory_policy(), true, true, current_environment()};
  if (seen.policy && seen.policy->mode == NumaPolicy::Mode::local) {
    const NodeSet nodes = kernel::allowed_nodes();
    seen.can_set_policy = kernel::supports({NumaPolicy::Mode::preferred, {nodes.first()}});
    seen.can_prefer_several = kernel::supports({NumaPolicy::Mode::preferred, nodes});
  }
  return seen;
}

void verify_affinity(const CpuSet& cpus, pid_t thread) {
  if (const CpuSet actual = kernel::affinity(thread); !actual.empty() && actual != cpus) {
    throw Error(fmt::format("asked for CPUs {}, but the kernel gave {}; the cpuset has changed",
                            cpus.str(), actual.str()));
  }
}

void verify_memory_policy(const NumaPolicy& policy) {
  if (const auto actual = kernel::memory_policy(); actual && *actual != policy) {
    throw Error(fmt::format("asked for memory policy '{}', but the kernel gave '{}'", policy.str(),
                            actual->str()));
  }
}

void bind_thread(const RankPlan& rank) {
  if (!rank.cpus.empty()) {
    kernel::set_affinity(rank.cpus);
    verify_affinity(rank.cpus);
  }
  const auto policy = policy_of(rank);
  if (!policy.nodes.empty() && kernel::set_memory_policy(policy)) verify_memory_policy(policy);
}

SavedBinding::~SavedBinding() {
  try {
    kernel::set_affinity(cpus_);
  } catch (const std::exception&) {
    // The cpuset no longer holds what the thread had, so there is nothing to go back to.
    return;
  }
}

}  // namespace rankbind
