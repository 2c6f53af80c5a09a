#pragma once

#include "discover/hardware.hpp"

// All that discovery saw of a node, as a file that replays to the same plans.
namespace rankbind {

/// It has no host name, network address or variable.
std::string write_recording(Topology topology);

/// Throws InputError. The result's tree is this machine's.
Hardware read_recording(std::string_view text);

}  // namespace rankbind
