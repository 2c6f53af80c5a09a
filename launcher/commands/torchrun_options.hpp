#pragma once

#include "base/command_line.hpp"
#include "run/run.hpp"

// The options that rankbind has from torchrun, and the PET_ variables that stand for them.
namespace rankbind {

/// Each implies --torch.
Options torchrun_options(RunOptions& options);

/// torchrun's other options, which are declared only to be refused.
Options refused_torchrun_options();

/// Takes those options that `line` did not give from their PET_ variables, if these count here.
void read_pet_variables(const CommandLine& line, RunOptions& options);

}  // namespace rankbind
