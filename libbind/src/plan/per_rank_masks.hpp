#pragma once

#include <vector>

#include "model/launchers.hpp"
#include "plan/planner.hpp"

// A rank that is shown only its own GPUs cannot see which the other ranks have. Pure.
namespace rankbind {

/// Whether the GPUs that a rank sees were picked for it, and are not what every rank sees.
bool shown_own_gpus(const Topology& topology, const std::vector<Device>& visible,
                    const Membership& member, const Environment& environment,
                    int gpus_per_rank = 1);

/// A mask that was set below the launcher may be one for all ranks, or each rank's own.
bool could_be_own_gpus(const Topology& topology, const std::vector<Device>& visible,
                       const Membership& member, const Request& request);

struct SeatGuess {
  Seat seat;
  /// False if another rank may come to the same seat, and so to the same cores.
  bool certain = true;
};

/// Where a rank that is shown its own GPUs sits among the node's `ranks`.
SeatGuess guess_seat(const Topology& topology, const std::vector<Device>& visible,
                     const Membership& member, const Request& request, int ranks);

}  // namespace rankbind
