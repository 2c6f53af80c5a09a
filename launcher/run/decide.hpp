#pragma once

#include "run/run.hpp"

namespace rankbind {

enum class Mode {
  launch,     ///< Start ranks on this node.
  hybrid,     ///< The same in each task of another launcher, with ranks numbered across the tasks.
  wrap,       ///< Bind this rank of another launcher, and become the program.
  hand_over,  ///< Become another launcher, whose ranks each wrap.
  in_front,   ///< The same, where the user wrote that launcher's line.
};

/// What the decision needs of the system, besides the environment in the options' request.
struct Surroundings {
  std::string host;
  std::optional<Membership> member;
  /// The program links Open MPI, and this build has no PMIx to serve it.
  bool needs_mpirun = false;
  /// The program links an MPI that only the site's launcher serves.
  bool needs_site_launcher = false;
  /// The program is itself a launcher.
  bool is_launcher = false;
  /// The hosts of the PBS or LSF job that this process is in. Called only if they matter.
  std::function<Hosts()> batch_hosts = [] { return Hosts(); };
};

struct Decision {
  Mode mode = Mode::launch;
  /// The number of ranks to start, if the options settle it.
  std::optional<int> ranks;
  /// For `wrap` and `hybrid`: this process's place in the outer launcher's job.
  std::optional<Membership> outer;
  /// For `hand_over`.
  Starter starter = Starter::mpirun;
  /// For mpirun. If there are none, those of the Slurm job, or else this one.
  Hosts hosts;
};

/// How to run the job. Pure. Throws InputError for an option that makes no sense in that mode.
Decision decide(const RunOptions& options, const Surroundings& here);

}  // namespace rankbind
