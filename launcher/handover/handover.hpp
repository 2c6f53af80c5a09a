#pragma once

#include "base/placement.hpp"
#include "handover/hosts.hpp"
#include "handover/launcher_command.hpp"

namespace rankbind {

enum class Starter { mpirun, srun };

struct HandOverOptions {
  Starter starter = Starter::mpirun;
  /// If there are none, the ranks go on the Slurm job's nodes, or else on this one.
  Hosts hosts;
  std::optional<int> ranks_per_node;
  MpiMode mpi = MpiMode::automatic;
  bool keep_going = false;
  ForRanks for_ranks;
};

/// Becomes mpirun or srun, with rankbind wrapping each rank. With --dry-run, prints the command.
int hand_over(const Placement& placement, const ProgramOptions& program,
              const HandOverOptions& options);

}  // namespace rankbind
