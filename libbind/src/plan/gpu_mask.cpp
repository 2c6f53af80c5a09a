#include "plan/gpu_mask.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "model/queries.hpp"
#include "model/vendors.hpp"

namespace rankbind {

const std::vector<std::string>& mask_variables() {
  static const std::vector<std::string> names{
      "CUDA_VISIBLE_DEVICES",     "CUDA_DEVICE_ORDER",
      "ROCR_VISIBLE_DEVICES",     "HIP_VISIBLE_DEVICES",
      "GPU_DEVICE_ORDINAL",       "ZE_AFFINITY_MASK",
      "ZE_FLAT_DEVICE_HIERARCHY", "ZE_ENABLE_PCI_ID_DEVICE_ORDER"};
  return names;
}

Gpus usable_gpus(const Topology& topology) {
  Gpus gpus;
  for (const Gpu& gpu : topology.gpus) {
    if (gpu.mask_index) gpus.push_back(&gpu);
  }
  std::ranges::sort(gpus, {}, &Gpu::mask_index);
  return gpus;
}

Gpus gpus_with_uuid(const Gpus& gpus, std::string_view prefix) {
  Gpus matches;
  const std::string wanted = lower_case(prefix);
  for (const Gpu* gpu : gpus) {
    if (wanted != "gpu-" && lower_case(gpu->uuid).starts_with(wanted)) matches.push_back(gpu);
  }
  return matches;
}

bool lists_tiles(const Gpus& gpus) {
  std::set<PciAddress> addresses;
  for (const Gpu* gpu : gpus) addresses.insert(gpu->pci);
  return addresses.size() < gpus.size();
}

MaskSetting mask_showing(const Topology& topology, std::vector<Device> devices) {
  MaskSetting setting;
  if (topology.vendor == Vendor::intel) {
    // Level Zero numbers devices in its own order, whatever the mask's.
    std::ranges::stable_sort(devices, {}, [](const Device& one) { return one.gpu->mask_index; });
  }

  // CUDA drops an index that follows a UUID, so a mask has only one kind.
  const auto has_own_uuid = [&](const Device& device) {
    return !device.part.empty() ||
           (!device.gpu->uuid.empty() && std::ranges::count(topology.gpus, device.gpu->uuid,  //
                                                            &Gpu::uuid) == 1);
  };
  const bool by_uuid =
      topology.vendor != Vendor::intel && std::ranges::all_of(devices, has_own_uuid);
  std::vector<std::string> entries;
  entries.reserve(devices.size());
  for (const auto& [gpu, part] : devices) {
    entries.push_back(!part.empty() ? part
                      : by_uuid     ? gpu->uuid
                                    : std::to_string(gpu->mask_index.value()));
  }
  setting.set.emplace(traits(topology.vendor).mask, join(entries));

  switch (topology.vendor) {
    case Vendor::nvidia:
      if (!by_uuid) setting.set["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
      break;
    case Vendor::amd:
      // HIP and OpenCL would apply these to what our mask leaves.
      setting.unset = {"CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "HIP_VISIBLE_DEVICES"};
      break;
    case Vendor::intel: {
      const auto gpus = usable_gpus(topology);
      setting.set["ZE_FLAT_DEVICE_HIERARCHY"] = lists_tiles(gpus) ? "FLAT" : "COMPOSITE";
      if (std::ranges::is_sorted(gpus, {}, &Gpu::pci)) {
        setting.set["ZE_ENABLE_PCI_ID_DEVICE_ORDER"] = "1";
      }
    }
  }
  setting.ordinals = std::move(devices);
  return setting;
}

}  // namespace rankbind
