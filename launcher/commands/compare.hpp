#pragma once

#include "base/command_line.hpp"

// `rankbind --compare`, which has all the options of `run` besides its own.
namespace rankbind {

struct CompareOptions {
  int runs = 7;
  /// Each is a line of options.
  Words variants;
  std::string metric;
  bool higher_is_better = false;
  bool json = false;
  /// An option or a setting says how many threads a rank has.
  bool sets_threads = false;
  bool binds_nothing = false;
};

Options compare_options(CompareOptions& options);

/// Throws InputError if the line has one of those options without --compare.
bool wants_comparison(const CommandLine& line);

/// `program` is what followed the options on `line`. Returns the exit status.
int compare_command(const CommandLine& line, const CompareOptions& options, Words program);

}  // namespace rankbind
