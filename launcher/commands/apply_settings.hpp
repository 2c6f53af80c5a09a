#pragma once

#include "base/command_line.hpp"
#include "base/placement.hpp"
#include "settings/settings.hpp"

// Settings as the defaults of a command's options.
namespace rankbind {

/// Adds --default and --no-config, and the option by which a hand-over passes settings on.
void add_settings_options(CommandLine& line);

/// The settings that a parsed line leaves in force.
Settings settings_for(const CommandLine& line, const Environment& environment);

/// Stores those that `line` has options for, as if they were the options' defaults.
void apply_settings(const Settings& settings, const CommandLine& line, Placement& placement);

/// Both, for a command that needs the settings no further.
Settings apply_settings(const CommandLine& line, Placement& placement);

/// The options that give a rankbind on another host the same settings, whatever its own files say.
Words settings_for_ranks(const Settings& settings, const CommandLine& line);

}  // namespace rankbind
