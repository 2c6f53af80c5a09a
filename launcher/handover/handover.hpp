#pragma once

#include "base/placement.hpp"
#include "base/program.hpp"
#include "handover/hosts.hpp"
#include "wireup/mpi_library.hpp"

namespace rankbind {

enum class Starter { mpirun, srun };

struct HandOverOptions {
  Starter starter = Starter::mpirun;
  Hosts hosts;
  MpiMode mpi = MpiMode::automatic;
  bool keep_going = false;
  /// The options for the rankbind that wraps each rank.
  Words for_ranks;
};

/// Becomes mpirun or srun, with rankbind wrapping each rank. With --dry-run, prints the command.
int hand_over(const Placement& placement, const ProgramOptions& program,
              const HandOverOptions& options);

}  // namespace rankbind
