#pragma once

#include "model/launchers.hpp"
#include "plan/planner.hpp"

// A rank that is shown only its own GPUs cannot see which the other ranks have.
namespace rankbind {

/// Whether the GPUs that a rank sees were picked for it, and are not what every rank sees.
bool shown_own_gpus(const Topology& topology, const std::vector<Device>& visible,
                    const Membership& member, const Environment& environment,
                    int gpus_per_rank = 1);

/// A mask that was set below the launcher may be one for all ranks, or each rank's own.
bool could_be_own_gpus(const Topology& topology, const std::vector<Device>& visible,
                       const Membership& member, const Request& request);

struct OccupancyGuess {
  GpuOccupancy occupancy;
  /// False if another rank may infer the same place on the same GPU, and so take the same cores.
  bool certain = true;
};

/// How the node's `ranks` are spread over its GPUs, as one that is shown only its own must guess.
OccupancyGuess guess_occupancy(const Topology& topology, const std::vector<Device>& visible,
                               const Membership& member, const Request& request, int ranks);

}  // namespace rankbind
