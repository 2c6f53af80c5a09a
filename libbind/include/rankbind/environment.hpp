#pragma once

#include <functional>
#include <map>
#include <string>

#include "rankbind/export.h"

namespace rankbind {

using Environment = std::map<std::string, std::string, std::less<>>;

/// A copy of this process's environment.
RANKBIND_API Environment current_environment();

}  // namespace rankbind
