#include "discover/hardware.hpp"

#include <gtest/gtest.h>

namespace rankbind {
namespace {

/// This machine's tree, with values in which no field has its default.
Hardware unusual_hardware() {
  Hardware hardware = read_hardware();
  const Locality place{{1, 70}, {3, 4}};
  const PciAddress pci{0x10002, 3, 4, 5};
  hardware.gpus[Vendor::amd] = {{1, 2, pci, "GPU-1", "model", 3, 2, place, {{0, 50}}, {"MIG-1"}},
                                {}};
  Topology& topology = hardware.topology;
  topology.allowed_cpus = topology.cpus;
  topology.allowed_nodes = {0, 9};
  topology.l3_caches = {{0, 1}, {2}};
  topology.numa_nodes = {{0, {0, 1}, std::uint64_t{1} << 40, {{9, 21}}}, {9}};
  topology.nics = {{"caf\xe9", NicKind::slingshot, pci, 31.507692, {1, 2}, {"ib0"}, "cxi0", place},
                   {}};
  return hardware;
}

TEST(SavedHardware, ComesBackWhole) {
  const Hardware hardware = unusual_hardware();
  const auto restored = restore_hardware(save_hardware(hardware));
  ASSERT_TRUE(restored);
  EXPECT_EQ(restored->topology, hardware.topology);
  EXPECT_EQ(restored->gpus, hardware.gpus);
  EXPECT_NE(restored->tree(), nullptr);
}

// The end-to-end tests run this in a cpuset too.
TEST(SavedHardware, AllowsWhatAFreshDiscoveryWould) {
  const auto allowed = [](const std::string& xml, const char* key) {
    const auto start = xml.find(key);
    return xml.substr(start, xml.find(' ', start) - start);
  };
  const std::string fresh = save_tree(read_hardware().tree());
  const std::string restored = save_tree(restore_tree(fresh));
  for (const char* key : {"allowed_cpuset=", "allowed_nodeset="}) {
    EXPECT_EQ(allowed(restored, key), allowed(fresh, key));
  }
}

TEST(SavedHardware, IsNothingIfItsValuesAreCutShort) {
  const std::string bytes = save_hardware(unusual_hardware());
  for (std::size_t size = 0; size < bytes.rfind('\0'); ++size) {
    EXPECT_FALSE(restore_hardware(bytes.substr(0, size))) << size;
  }
}

}  // namespace
}  // namespace rankbind
