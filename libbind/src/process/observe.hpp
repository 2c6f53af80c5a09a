#pragma once

#include <optional>

#include "os/kernel.hpp"
#include "rankbind/plan.hpp"

namespace rankbind {

/// A process's binding, as the kernel reports it.
struct Observation {
  CpuSet cpus;
  /// Empty where the system forbids reading it.
  std::optional<kernel::Policy> policy;
  /// Whether the system lets a policy prefer several nodes. Linux does from 5.15.
  bool can_prefer_several = true;
  /// Whether the system lets a process set a policy at all.
  bool can_set_policy = true;
  Environment environment;
};

/// The calling thread's.
Observation observe();

}  // namespace rankbind
