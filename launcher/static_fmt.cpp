// Compiles into the program the one function that it needs of fmt's library, which is often only a
// shared one, and would load libstdc++ with it.

#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace {

[[gnu::used]] std::string (*const kept)(fmt::string_view, fmt::format_args) = fmt::vformat;

}  // namespace
