#pragma once

#include <string_view>

namespace rankbind {

/// Makes the loaded libraries whose soname starts with `prefix` call `replacement` where they would
/// call `function` in another library. It rewrites their own entries in the table that the dynamic
/// linker fills, so no other caller is affected. Returns false if one could not be changed.
bool redirect_calls(std::string_view prefix, std::string_view function, void* replacement);

}  // namespace rankbind
