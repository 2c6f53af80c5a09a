#pragma once

#include "rankbind/environment.hpp"
#include "rankbind/topology.hpp"

namespace rankbind {

/// The value of `Topology::allocated_gpus`. Without device cgroups, only Slurm's mask keeps a job
/// off the other jobs' GPUs, and a script or `--gpu-bind=none` may have changed or removed that.
std::optional<IdSet> allocated_gpus(const Topology& topology, const Environment& inherited);

}  // namespace rankbind
