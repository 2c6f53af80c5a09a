#pragma once

#include "model/launcher_line.hpp"
#include "rankbind/environment.hpp"

namespace rankbind {

struct LauncherPinning {
  /// The options and variables by which the user asked for it.
  Words asked;
  /// An option remains that the launcher would not take beside the one that turns pinning off.
  /// The rankbind that wraps each rank then undoes the pinning.
  bool conflicts = false;
};

/// Takes the options that do nothing but pin ranks out of a launcher's line.
LauncherPinning remove_pinning(Dialect dialect, LauncherLine& line, const Environment& environment);

}  // namespace rankbind
