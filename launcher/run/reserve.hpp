#pragma once

#include "lease/gpu_lock.hpp"
#include "model/launchers.hpp"

namespace rankbind {

/// A plan whose GPUs are leased for as long as it lasts.
struct Reservation {
  Plan plan;
  std::vector<GpuLock> leases;
};

/// Waits until the request's ranks can have GPUs to themselves, and plans them on those GPUs' own
/// cores. The request's pool is this process's affinity. A dry run does not wait.
Reservation reserve(const Topology& topology, Request request,
                    const std::optional<Membership>& task, bool dry_run);

}  // namespace rankbind
