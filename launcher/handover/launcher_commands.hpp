#pragma once

#include "handover/handover.hpp"

namespace rankbind {

/// Another launcher, set to start ranks and to leave their binding to us.
struct LauncherCommand {
  /// Up to the program.
  Words command;
  /// The MPI whose ranks it can join. Unknown if none, or if the site chose.
  MpiFamily serves = MpiFamily::unknown;
};

/// The mpirun that suits the family: Open MPI's, or MPICH's Hydra. Each host must have its count.
LauncherCommand mpirun_command(const Hosts& hosts, MpiFamily family,
                               const Environment& environment);

/// `ranks_per_node` is called only if neither the user nor the allocation gives a number.
LauncherCommand srun_command(const Request& request, const HandOverOptions& options,
                             MpiFamily family, const Environment& environment,
                             const std::function<int()>& ranks_per_node);

}  // namespace rankbind
