#include "topology/saved_hardware.hpp"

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

TEST(SavedHardware, IsNothingIfItsValuesAreCutShort) {
  const std::string bytes = save_hardware(unusual_hardware());
  for (std::size_t size = 0; size < bytes.rfind('\0'); ++size) {
    EXPECT_FALSE(restore_hardware(bytes.substr(0, size))) << size;
  }
}

}  // namespace
}  // namespace rankbind
