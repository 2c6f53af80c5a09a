#pragma once

#include <chrono>

#include "base/command_line.hpp"
#include "run/run.hpp"

// The options that several commands have. Each stores its value in the argument.
namespace rankbind {

/// --topology and --no-cache.
Options machine_options(Placement& placement);

/// Those, and the ones that say where ranks, or the jobs of a queue, go.
enum class Placed { ranks, jobs };
Options placement_options(Placement& placement, Placed what = Placed::ranks);

/// -H, --hostfile and --ppn.
Options host_options(RunOptions& options);

Option local_size_option(std::optional<int>& local_size, unsigned traits = 0);
Option grace_option(std::chrono::milliseconds& grace);
Option svg_option(std::string& path);

}  // namespace rankbind
