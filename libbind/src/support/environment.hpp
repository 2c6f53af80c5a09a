#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rankbind/plan.hpp"

namespace rankbind {

std::optional<std::string> lookup(const Environment& environment, std::string_view name);

/// Reads NUL-separated entries, as in /proc/PID/environ.
Environment parse_environment(std::string_view block);

/// "NAME=value" for each variable, as execve takes them.
std::vector<std::string> environment_entries(const Environment& environment);

}  // namespace rankbind
