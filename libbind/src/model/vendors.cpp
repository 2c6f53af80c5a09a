#include "model/vendors.hpp"

#include "base/lists.hpp"

namespace rankbind {

const std::vector<VendorTraits>& vendors() {
  static const std::vector<VendorTraits> table{
      {.vendor = Vendor::nvidia,
       .name = "NVIDIA",
       .pci_id = 0x10de,
       .tool_renumbers = true,
       .runs_cuda = true,
       .hwloc = {"nvml", "NVLinkBandwidth", "NVIDIAUUID"},
       .mask = {.syntax = MaskSyntax::cuda,
                .variable = "CUDA_VISIBLE_DEVICES",
                .pci_order = {"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}}},
      {.vendor = Vendor::amd,
       .name = "AMD",
       .pci_id = 0x1002,
       .bmc_displays = {0x4752, 0x515e, 0x515f},
       .hwloc = {"rsmi", "XGMIBandwidth", "AMDUUID", 16},  // A GPU without a UUID has "0".
       .mask = {.syntax = MaskSyntax::rocm,
                .variable = "ROCR_VISIBLE_DEVICES",
                .inner = {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"},
                .opencl = "GPU_DEVICE_ORDINAL"}},
      {.vendor = Vendor::intel,
       .name = "Intel",
       .pci_id = 0x8086,
       .accelerators_are_gpus = false,
       .hwloc = {.prefix = "ze", .links = "XeLinkBandwidth", .lists_tiles = true},
       .mask = {.syntax = MaskSyntax::level_zero,
                .variable = "ZE_AFFINITY_MASK",
                .hierarchy = "ZE_FLAT_DEVICE_HIERARCHY",
                .pci_order = {"ZE_ENABLE_PCI_ID_DEVICE_ORDER", "1"},
                .ordered = false,
                .empty_hides_all = false}},
  };
  return table;
}

Words MaskTraits::all_masks() const {
  Words names = inner;
  names.insert(names.begin(), variable);
  return names;
}

const Words& mask_variables() {
  static const Words all = [] {
    Words names;
    for (const VendorTraits& vendor : vendors()) {
      const MaskTraits& mask = vendor.mask;
      for (const auto& name : mask.all_masks()) append_unique(names, name);
      names.insert(names.end(), {mask.opencl, mask.hierarchy, mask.pci_order.first});
    }
    std::erase(names, "");
    return names;
  }();
  return all;
}

}  // namespace rankbind
