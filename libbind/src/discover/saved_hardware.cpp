#include "discover/hardware.hpp"

#include "discover/topology_json.hpp"

namespace rankbind {

// The values come first, as CBOR, which takes names that are not UTF-8. The tree's XML follows a
// NUL. It is many times their size, and is parsed only for a caller that wants the tree.
std::string save_hardware(const Hardware& hardware) {
  std::string bytes;
  nlohmann::json::to_cbor(nlohmann::json::array({hardware.topology, hardware.gpus}), bytes);
  return bytes + '\0' + save_tree(hardware.tree());
}

std::optional<Hardware> restore_hardware(std::string_view bytes) {
  const auto end = bytes.rfind('\0');
  Hardware hardware{
      .tree = [xml = std::string(bytes.substr(end + 1))] { return restore_tree(xml); }};
  Topology& topology = hardware.topology;
  try {
    const auto values = nlohmann::json::from_cbor(bytes.substr(0, end));
    values.at(0).get_to(topology);
    values.at(1).get_to(hardware.gpus);
  } catch (const std::exception&) {
    return std::nullopt;
  }
  topology.allowed_cpus = topology.cpus;
  for (const NumaNode& node : topology.numa_nodes) topology.allowed_nodes.insert(node.id);
  return hardware;
}

std::string hardware_reader_version() { return RANKBIND_READER_DIGEST " " + hwloc_version(); }

}  // namespace rankbind
