#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "rankbind/environment.hpp"

namespace rankbind {

std::optional<std::string> lookup(const Environment& environment, std::string_view name);

/// The same, where a variable that is not set is as good as an empty one.
std::string value_of(const Environment& environment, std::string_view name);

/// Nothing unless the variable holds a whole number.
std::optional<int> number_in(const Environment& environment, std::string_view name);

/// Adds "NAME=value". As in getenv, the first of two entries with one name counts.
void add_entry(Environment& environment, std::string_view entry);

/// Reads NUL-separated entries, as in /proc/PID/environ.
Environment parse_environment(std::string_view block);

/// The reverse: "NAME=value" and a NUL for each variable.
std::string environment_block(const Environment& environment);

}  // namespace rankbind
