#pragma once

#include "base/placement.hpp"
#include "handover/launcher_command.hpp"

namespace rankbind {

struct InFrontOptions {
  ForRanks for_ranks;
  /// For Open MPI.
  bool oversubscribe = false;
  bool allow_root = false;
};

/// The program is a launcher. Becomes it, with the user's own line, but with its pinning off and
/// rankbind wrapping each rank. With --dry-run, prints the line.
int run_in_front(const Placement& placement, const ProgramOptions& program,
                 const InFrontOptions& options);

}  // namespace rankbind
