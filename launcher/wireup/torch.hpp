#pragma once

#include "model/launchers.hpp"

// torch.distributed's env:// rendezvous.
namespace rankbind {

/// A TCP port that is free on this host now.
int free_port();

/// Sets MASTER_ADDR and MASTER_PORT, unless they are set. If `outer` launched other tasks, all of
/// them come to the same values. Throws InputError if rank 0's host cannot be known.
void set_torch_master(Environment& environment, const std::optional<Membership>& outer);

/// Adds RANK, LOCAL_RANK, WORLD_SIZE and LOCAL_WORLD_SIZE.
void set_torch_ranks(RankPlan& rank);

}  // namespace rankbind
