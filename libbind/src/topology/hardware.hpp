#pragma once

#include <map>
#include <vector>

#include "rankbind/topology.hpp"
#include "topology/hwloc_handle.hpp"

namespace rankbind {

/// What hwloc tells of a machine, before any driver is asked and a vendor is chosen.
struct Hardware {
  /// Complete but for `vendor` and `gpus`.
  Topology topology;
  std::map<Vendor, std::vector<Gpu>> gpus;
  HwlocTree tree;
};

/// This machine.
Hardware read_hardware();

/// The machine in an XML file. Throws InputError, naming the file, if it is unusable.
Hardware read_hardware(const std::filesystem::path& file);

}  // namespace rankbind
