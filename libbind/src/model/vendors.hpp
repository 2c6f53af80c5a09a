#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "rankbind/topology.hpp"

namespace rankbind {

struct VendorTraits {
  Vendor vendor;
  std::string_view name;
  std::uint16_t pci_id;
  /// hwloc names the vendor's GPUs with this and their id.
  std::string_view hwloc_prefix;
  /// hwloc's attribute for the UUID, if the vendor's mask takes UUIDs.
  const char* hwloc_uuid;
  /// hwloc's matrix of direct links.
  const char* hwloc_links;
  /// The mask that we set.
  std::string_view mask;
};

/// In the order of the enumeration, which also breaks ties between vendors.
inline constexpr std::array<VendorTraits, 3> vendors{{
    {Vendor::nvidia, "NVIDIA", 0x10de, "nvml", "NVIDIAUUID", "NVLinkBandwidth",
     "CUDA_VISIBLE_DEVICES"},
    {Vendor::amd, "AMD", 0x1002, "rsmi", "AMDUUID", "XGMIBandwidth", "ROCR_VISIBLE_DEVICES"},
    {Vendor::intel, "Intel", 0x8086, "ze", nullptr, "XeLinkBandwidth", "ZE_AFFINITY_MASK"},
}};

constexpr const VendorTraits& traits(Vendor vendor) {
  return vendors[static_cast<std::size_t>(vendor)];
}

}  // namespace rankbind
