#include "plan/gpu_mask.hpp"

#include <algorithm>
#include <set>

namespace rankbind {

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
  const VendorTraits& vendor = traits(topology.vendor);
  const MaskTraits& mask = vendor.mask;
  if (!mask.ordered) {
    std::ranges::stable_sort(devices, {}, [](const Device& one) { return one.gpu->mask_index; });
  }

  // CUDA drops an index that follows a UUID, so a mask has only one kind.
  const auto has_own_uuid = [&](const Device& device) {
    return !device.part.empty() ||
           (!device.gpu->uuid.empty() && std::ranges::count(topology.gpus, device.gpu->uuid,  //
                                                            &Gpu::uuid) == 1);
  };
  const bool by_uuid = !vendor.hwloc.uuid.empty() && std::ranges::all_of(devices, has_own_uuid);
  Words entries;
  entries.reserve(devices.size());
  for (const auto& [gpu, part] : devices) {
    entries.push_back(!part.empty() ? part
                      : by_uuid     ? gpu->uuid
                                    : std::to_string(gpu->mask_index.value()));
  }
  setting.set.emplace(mask.variable, join(entries));

  // The inner masks would choose again among what ours leaves.
  setting.unset = mask.inner;
  if (!mask.opencl.empty()) setting.unset.push_back(mask.opencl);
  std::ranges::sort(setting.unset);

  bool counts_in_pci_order = !by_uuid;
  if (!mask.hierarchy.empty()) {
    const auto gpus = usable_gpus(topology);
    setting.set[mask.hierarchy] = lists_tiles(gpus) ? "FLAT" : "COMPOSITE";
    counts_in_pci_order = std::ranges::is_sorted(gpus, {}, &Gpu::pci);
  }
  if (counts_in_pci_order && !mask.pci_order.first.empty()) setting.set.insert(mask.pci_order);
  setting.ordinals = std::move(devices);
  return setting;
}

}  // namespace rankbind
