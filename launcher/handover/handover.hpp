#pragma once

#include "run/run.hpp"

namespace rankbind {

/// Whether the list names only this host, so that no engine is needed.
bool is_this_host(const Hosts& hosts);

/// Whether the ranks belong on other nodes, or the user asked for mpirun.
bool needs_handover(const RunOptions& options, bool is_rank);

/// Becomes mpirun or srun, with rankbind wrapping each rank. With --dry-run, prints the command.
int hand_over(const RunOptions& options);

}  // namespace rankbind
