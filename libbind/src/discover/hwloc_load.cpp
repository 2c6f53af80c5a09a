#include <cstdlib>

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "discover/hwloc_tree.hpp"
#include "discover/recording.hpp"
#include "discover/xml_text.hpp"
#include "os/files.hpp"

namespace rankbind {
namespace {

constexpr std::size_t largest_file = std::size_t{64} << 20;
constexpr int newest_hwloc_format = HWLOC_API_VERSION >> 16;

bool plugins_unwanted = false;

// hwloc looks for plug-ins when it makes its first topology, and again only after its last is gone.
void start_without_plugins() {
  [[maybe_unused]] static auto* const kept = [] {
    constexpr const char* name = "HWLOC_PLUGINS_PATH";
    const auto before = lookup(current_environment(), name);
    setenv(name, "", 1);
    hwloc_topology_t tree = nullptr;
    hwloc_topology_init(&tree);
    before ? setenv(name, before->c_str(), 1) : unsetenv(name);
    return tree;
  }();
}

HwlocTree new_tree(unsigned long more_flags = 0) {
  if (plugins_unwanted) start_without_plugins();
  hwloc_topology_t tree = nullptr;
  if (hwloc_topology_init(&tree) != 0) throw_errno("cannot start hwloc");
  // A GPU's near cores matter even where a cpuset withholds them: they say which are next nearest.
  hwloc_topology_set_flags(tree, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                     HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING | more_flags);
  hwloc_topology_set_io_types_filter(tree, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  return {tree, hwloc_topology_destroy};
}

bool load_xml(const HwlocTree& tree, const std::string& xml) {
  return hwloc_topology_set_xmlbuffer(tree.get(), xml.c_str(), static_cast<int>(xml.size() + 1)) ==
             0 &&
         hwloc_topology_load(tree.get()) == 0;
}

Hardware to_hardware(const HwlocTree& tree) {
  Hardware hardware{.tree = [tree] { return tree; }};
  read_processors(tree.get(), hardware.topology);
  read_memory(tree.get(), hardware.topology);
  read_devices(tree.get(), hardware);
  return hardware;
}

}  // namespace

Hardware read_hardware() {
  const HwlocTree tree = new_tree();
  // These back ends start GPU runtimes or probe X11 displays. sysfs has all that we need.
  for (const char* name : {"cuda", "nvml", "rsmi", "levelzero", "opencl", "gl", "pci"}) {
    hwloc_topology_set_components(tree.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, name);
  }
  if (hwloc_topology_load(tree.get()) != 0) throw_errno("hwloc cannot discover this machine");
  require_pci_discovery(tree.get());
  return to_hardware(tree);
}

std::string save_tree(const HwlocTree& tree) {
  char* buffer = nullptr;
  int size = 0;
  if (hwloc_topology_export_xmlbuffer(tree.get(), &buffer, &size, 0) != 0) return "";
  std::string xml = buffer;
  hwloc_free_xmlbuffer(tree.get(), buffer);
  return xml;
}

HwlocTree restore_tree(const std::string& xml) {
  HwlocTree tree = new_tree(HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM);
  const auto allow = [&](unsigned long which) {
    return hwloc_topology_allow(tree.get(), nullptr, nullptr, which) == 0;
  };
  // Allow everything first. Outside any cpuset, applying the local restrictions changes nothing,
  // and would leave the limits of the process that saved the tree.
  const bool restored = load_xml(tree, xml) && allow(HWLOC_ALLOW_FLAG_ALL) &&
                        allow(HWLOC_ALLOW_FLAG_LOCAL_RESTRICTIONS);
  return restored ? tree : read_hardware().tree();
}

std::string hwloc_version() {
  return fmt::format("{} {:x}", HWLOC_VERSION, hwloc_get_api_version());
}

void skip_hwloc_plugins() { plugins_unwanted = true; }

Hardware read_hardware(const std::filesystem::path& file) {
  const std::string text = read_user_file(file, "topology file", largest_file);
  try {
    if (trim(text).starts_with('{')) return read_recording(text);
    const std::string xml = normalise_topology_xml(text, newest_hwloc_format);
    const HwlocTree tree = new_tree();
    if (!load_xml(tree, xml)) reject("hwloc rejects it (HWLOC_XML_VERBOSE=1 shows why)");
    Hardware hardware = to_hardware(tree);
    if (hardware.topology.allowed_cpus.empty()) reject("it describes no usable CPU");
    return hardware;
  } catch (const InputError& error) {
    reject("topology file {} is unusable: {}", quote(file.native()), error.what());
  }
}

}  // namespace rankbind
