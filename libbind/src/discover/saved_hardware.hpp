#pragma once

#include <optional>
#include <string>

#include "discover/hardware.hpp"

// This machine's hardware as bytes, for the cache.
namespace rankbind {

std::string save_hardware(const Hardware& hardware);

/// Every CPU and node is allowed in the result: the saved cpuset was another process's.
std::optional<Hardware> restore_hardware(std::string_view bytes);

/// Differs between builds that could make something else of one machine.
std::string hardware_reader_version();

}  // namespace rankbind
