#pragma once

#include "base/program.hpp"
#include "wireup/mpi_library.hpp"

namespace rankbind {

/// What a launcher passes to the rankbind that wraps each rank.
struct ForRanks {
  Words options;
  /// The variables that -x names without a value. They travel in the environment, since every user
  /// of a node can read a command line.
  Words variables;

  void add(const Words& more) { options.insert(options.end(), more.begin(), more.end()); }
};

/// Another launcher, set to start ranks and to leave their binding to us.
struct LauncherCommand {
  Words words;
  /// Variables to set, or with no value to remove, because the launcher would read them.
  std::map<std::string, std::optional<std::string>> variables;

  void add(const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

  /// Replaces this process with it. With --dry-run, prints it and returns 0.
  [[nodiscard]] int run(const ProgramOptions& options) const;
};

/// Throws InputError if a list of hosts is too long to be one argument.
std::string host_list_argument(const Words& entries);

}  // namespace rankbind
