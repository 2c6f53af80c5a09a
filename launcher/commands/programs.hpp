#pragma once

#include "base/command_line.hpp"
#include "run/run.hpp"

// The programs on the command line of `rankbind run`: one, or several between colons.
namespace rankbind {

/// The options that stand directly before a program, and apply to it alone.
struct OwnOptions {
  Environment variables;
  std::string directory;
};

/// All the options of `rankbind run` that say how to run a job.
void declare_run_options(CommandLine& line, RunOptions& options, OwnOptions& own);

/// -x and --wdir.
Options own_options(OwnOptions& own, const Environment& inherited);

/// Reads "VAR=value", or a "VAR" that is set already.
void set_variable(Environment& variables, const Environment& inherited, const std::string& setting);

/// Refuses an option that is mpirun's and not ours, and shows how to use it.
void refuse_mpirun_option(const CommandLine& line, const std::string& name);

/// Stores the programs in `words`, which follow the options that `line` has read into `options`
/// and `first`. Also stores what a hand-over would pass on of all those options.
void read_programs(const CommandLine& line, OwnOptions first, Words words, RunOptions& options);

}  // namespace rankbind
