#pragma once

#include "base/text.hpp"
#include "rankbind/environment.hpp"
#include "rankbind/id_set.hpp"

namespace rankbind {

struct Program {
  /// Its name and arguments.
  Words command;
  /// The absolute directory to start it in. Empty for ours.
  std::string directory;
  /// In a job of several programs, its own options, for a hand-over to pass on.
  Words options;
};

/// A tool that runs in front of the program.
struct Prefix {
  Words words;
  /// By their global numbers. Without it, all.
  std::optional<IdSet> ranks;
};

/// What to run in each rank, whoever starts the ranks.
struct ProgramOptions {
  /// If there are several, `Request::programs` has their ranks.
  std::vector<Program> programs;
  /// Directories in which the outer launcher would have looked for the program, before and after
  /// those of PATH.
  Words look_first, look_last;
  Prefix prefix;
  bool torch = false;
  /// From a hand-over with --torch: how many ranks each node has.
  std::vector<int> ranks_on_nodes;
  bool dry_run = false;
  bool verbose = false;
  /// The program is `rankbind check`.
  bool is_probe = false;
};

/// The executable file that a shell would run for `name`, if there is one.
std::optional<std::string> search_path(const std::string& name, const Environment& environment);

/// The same, but it throws a Failure with status 127 or 126, as a shell has them.
std::string find_program(const std::string& name, const Environment& environment);

/// The first bytes of a file, or none if it cannot be read.
std::string start_of_file(const std::string& path);

/// The absolute path of this program.
std::string own_executable();

}  // namespace rankbind
