#pragma once

#include "run/run.hpp"

namespace rankbind {

enum class Starter { rankbind, mpirun, srun };

/// Another launcher starts the ranks if they belong on other nodes, or need its server.
Starter choose_starter(const RunOptions& options, bool is_rank);

/// Becomes mpirun or srun, with rankbind wrapping each rank. With --dry-run, prints the command.
int hand_over(const RunOptions& options, Starter starter);

}  // namespace rankbind
