#pragma once

#include <string>
#include <string_view>

namespace rankbind {

/// Rewrites an hwloc topology in the one spelling that hwloc's built-in parser reads. That parser
/// knows no comments or single quotes, and never says where a file is broken, but sites edit these
/// files by hand. Throws InputError if the text is not a topology of at most `newest_format`.
std::string normalise_topology_xml(std::string_view text, int newest_format);

}  // namespace rankbind
