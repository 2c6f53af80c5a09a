#pragma once

#include "handover/handover.hpp"
#include "run/local_ranks.hpp"
#include "run/torchrun.hpp"

namespace rankbind {

/// Settings that count only if it comes to a launch from here.
struct LaunchDefaults {
  std::optional<MpiMode> mpi;
  bool keep_going = false;
  bool mps = false;
};

/// Everything that `rankbind run` was told. Only `decide` and `run` see all of it.
struct RunOptions {
  Placement placement;
  /// Whether the user gave any placement option.
  bool places = false;
  ProgramOptions program;
  Supervision supervision;
  MpiMode mpi = MpiMode::automatic;
  Hosts hosts;
  std::optional<int> ranks_per_node;
  bool oversubscribe = false;
  bool allow_root = false;
  RrunOptions rrun;
  bool reserve = false;
  /// Take this process for a Slurm task, whatever other launchers' variables it has.
  bool slurm = false;
  /// For a launcher that does not say how many ranks the node has.
  std::optional<int> local_size;
  ForRanks for_ranks;
  /// In a rankbind that a hand-over started: run the one of several programs that has this rank.
  bool by_rank = false;
  /// In such a rankbind: the first host's GPU mask, as "NAME=value".
  std::string fallback_mask;
  /// In such a rankbind: the one protocol that its launcher serves, if the program's MPI was a
  /// guess.
  std::optional<MpiMode> wired_by;

  TorchrunOptions torchrun;
  bool mps = false;
  LaunchDefaults if_launching;
};

/// Does what `decide` says. Returns the exit status.
int run(RunOptions options);

}  // namespace rankbind
