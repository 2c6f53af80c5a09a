#pragma once

#include <optional>
#include <string>

#include "rankbind/plan.hpp"

namespace rankbind {

/// The executable file that a shell would run for `name`, if there is one.
std::optional<std::string> search_path(const std::string& name, const Environment& environment);

/// The same, but it throws a Failure with status 127 or 126, as a shell has them.
std::string find_program(const std::string& name, const Environment& environment);

/// The absolute path of this program.
std::string own_executable();

}  // namespace rankbind
