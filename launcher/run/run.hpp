#pragma once

#include <optional>

#include "base/placement.hpp"
#include "handover/hosts.hpp"
#include "model/launchers.hpp"
#include "run/local_ranks.hpp"

namespace rankbind {

enum class MpiMode { automatic, pmix, pmi, mpirun, none };

inline Words choices(MpiMode /*tag*/) { return {"auto", "pmix", "pmi", "mpirun", "none"}; }

struct RunOptions {
  Placement placement;
  /// Whether the user gave any placement option.
  bool places = false;
  Supervision supervision;
  /// The program and its arguments.
  Words command;
  MpiMode mpi = MpiMode::automatic;
  bool torch = false;
  Hosts hosts;
  bool reserve = false;
  bool dry_run = false;
  bool verbose = false;
  /// Take this process for a Slurm task, whatever other launchers' variables it has.
  bool slurm = false;
  /// For a launcher that does not say how many ranks the node has.
  std::optional<int> local_size;
  /// The options that a hand-over gives the rankbind that wraps each rank.
  Words for_ranks;
  /// In that rankbind: the one protocol that the engine serves, if the program's MPI was a guess.
  std::optional<MpiMode> wired_by;
  /// The program is `rankbind check`.
  bool is_probe = false;
};

/// Launches ranks, hands them over to another launcher, or wraps this one. Returns the exit status.
int run(RunOptions options);

/// Starts ranks on this node. `task` is the place of this launcher in an outer job, if it has one.
int launch(const RunOptions& options, const std::optional<Membership>& task);

/// Binds this rank of another launcher, and becomes the program.
int wrap(const RunOptions& options, const Membership& member);

/// What launching and wrapping share: finds the program, and completes the ranks' variables.
LocalRanks prepare_ranks(const RunOptions& options, std::vector<RankPlan> ranks,
                         const std::optional<Membership>& outer);

}  // namespace rankbind
