#pragma once

#include "handover/handover.hpp"
#include "run/local_ranks.hpp"

namespace rankbind {

/// Everything that `rankbind run` was told. Only `decide` and `run` see all of it.
struct RunOptions {
  Placement placement;
  /// Whether the user gave any placement option.
  bool places = false;
  ProgramOptions program;
  Supervision supervision;
  MpiMode mpi = MpiMode::automatic;
  Hosts hosts;
  bool reserve = false;
  /// Take this process for a Slurm task, whatever other launchers' variables it has.
  bool slurm = false;
  /// For a launcher that does not say how many ranks the node has.
  std::optional<int> local_size;
  /// The options that a hand-over gives the rankbind that wraps each rank.
  Words for_ranks;
  /// In that rankbind: the one protocol that its launcher serves, if the program's MPI was a guess.
  std::optional<MpiMode> wired_by;
};

/// Does what `decide` says. Returns the exit status.
int run(RunOptions options);

}  // namespace rankbind
