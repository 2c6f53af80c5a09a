#pragma once

#include <filesystem>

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
  /// Adds an option unless its path is empty. The ranks may start in another directory.
  void add_path(const char* name, const std::filesystem::path& path) {
    if (!path.empty()) add({name, std::filesystem::absolute(path)});
  }
  /// Tells the ranks that the GPU mask in `environment`, if it has one, is not each one's own.
  void mark_common_mask(const Environment& environment);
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

/// The first of the vendors' GPU masks that is set, as its name and value.
std::optional<std::pair<std::string, std::string>> first_mask(const Environment& environment);

/// Throws InputError if a list of hosts is too long to be one argument.
std::string host_list_argument(const Words& entries);

}  // namespace rankbind
