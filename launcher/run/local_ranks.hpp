#pragma once

#include "base/placement.hpp"
#include "base/program.hpp"
#include "run/rank_output.hpp"
#include "supervise/supervisor.hpp"
#include "wireup/mpi_library.hpp"
#include "wireup/wire_up.hpp"

namespace rankbind {

struct Supervision {
  OutputOptions output;
  /// Let the other ranks finish when one fails.
  bool keep_going = false;
  std::chrono::milliseconds grace = default_grace;
  std::optional<std::chrono::milliseconds> timeout;

  bool operator==(const Supervision&) const = default;
};

/// A job's ranks on this node.
struct LocalRanks {
  /// What the ranks of each program have in common. Each rank adds its plan's variables.
  std::vector<Child> programs;
  std::vector<RankPlan> ranks;
  /// For each rank, its program's place in `programs`.
  std::vector<int> program_of;
  Supervision supervision;
  /// The program explains its own failures, so an exit status needs no message from us.
  bool explains_itself = false;
  WireUpOptions wire_up;
  Prefix prefix;
  /// For a wrapped rank that has others beside it: the process that started them all.
  pid_t outer_launcher = 0;
};

/// Finds the ranks' programs, and completes their variables.
LocalRanks prepare_ranks(const Placement& placement, const ProgramOptions& options,
                         const RrunOptions& rrun, std::vector<RankPlan> ranks,
                         const std::optional<Membership>& outer);

/// Runs the ranks to their end, leaves nothing behind, and returns the job's exit status.
int run_local_ranks(const LocalRanks& local);

struct LaunchOptions {
  MpiMode mpi = MpiMode::automatic;
  bool reserve = false;
  /// In hybrid mode, this launcher's place in the outer job.
  std::optional<Membership> task;
  RrunOptions rrun;
  enum class Mps { never, if_shared, always };
  Mps mps = Mps::never;
};

/// Plans ranks for this node, and runs them.
int launch(const Placement& placement, const ProgramOptions& program,
           const Supervision& supervision, const LaunchOptions& options);

struct WrapOptions {
  Membership member;
  std::optional<MpiMode> wired_by;
  RrunOptions rrun;
};

/// Binds this rank of another launcher, and becomes the program.
int wrap(const Placement& placement, const ProgramOptions& program, const Supervision& supervision,
         const WrapOptions& options);

}  // namespace rankbind
