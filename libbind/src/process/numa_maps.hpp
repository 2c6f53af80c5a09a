#pragma once

#include "model/observation.hpp"

namespace rankbind {

struct NumaMaps {
  /// The main thread's.
  NumaPolicy policy;
  /// Anonymous and huge pages only. Pages of files lie where their first reader put them.
  std::map<int, std::uint64_t> bytes_on_node;
};

/// Reads the text of /proc/PID/numa_maps.
NumaMaps parse_numa_maps(std::string_view text);

}  // namespace rankbind
