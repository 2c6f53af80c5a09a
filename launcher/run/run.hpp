#pragma once

#include <optional>

#include "cli/placement.hpp"
#include "run/job.hpp"

namespace rankbind {

struct RunOptions {
  Placement placement;
  Supervision supervision;
  /// The program and its arguments.
  Words command;
  bool verbose = false;
  /// Take this process for a Slurm task, whatever other launchers' variables it has.
  bool slurm = false;
  /// For a launcher that does not say how many ranks the node has.
  std::optional<int> local_size;
  /// The program is `rankbind check`.
  bool is_probe = false;
};

/// Launches ranks, or binds this one and becomes the program. Returns the exit status.
int run(RunOptions options);

}  // namespace rankbind
