#pragma once

#include "discover/hwloc_handle.hpp"
#include "rankbind/topology.hpp"

namespace rankbind {

/// What hwloc tells of a machine, before any driver is asked and a vendor is chosen.
struct Hardware {
  /// Complete but for `vendor` and `gpus`.
  Topology topology;
  std::map<Vendor, std::vector<Gpu>> gpus;
  TreeSource tree;
};

/// This machine.
Hardware read_hardware();

/// This machine's tree as XML, and back again with what this process's cpuset allows.
std::string save_tree(const HwlocTree& tree);
HwlocTree restore_tree(const std::string& xml);
std::string hwloc_version();

/// Keeps hwloc from loading its plug-ins in this process, which takes longer than discovery and
/// adds nothing that we use. The first use of hwloc then changes the environment for a moment, so
/// only a program may call this, and only if it has no threads by then.
void skip_hwloc_plugins();

/// The machine in an XML file or a recording. Throws InputError, naming the file, if it is
/// unusable.
Hardware read_hardware(const std::filesystem::path& file);

/// This machine's hardware as bytes, for the cache.
std::string save_hardware(const Hardware& hardware);

/// Every CPU and node is allowed in the result: the saved cpuset was another process's.
std::optional<Hardware> restore_hardware(std::string_view bytes);

/// Differs between builds that could make something else of one machine.
std::string hardware_reader_version();

}  // namespace rankbind
