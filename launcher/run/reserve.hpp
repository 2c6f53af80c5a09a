#pragma once

#include <vector>

#include "rankbind/plan.hpp"
#include "share/gpu_lock.hpp"

namespace rankbind {

/// Waits until the request's ranks can have GPUs to themselves, and narrows it to those GPUs and
/// their own cores. They are leased for as long as the result lasts. A dry run does not wait.
std::vector<GpuLock> reserve_gpus(const Topology& topology, Request& request, bool dry_run);

}  // namespace rankbind
