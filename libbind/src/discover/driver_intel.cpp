#include <algorithm>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "discover/drivers.hpp"
#include "model/queries.hpp"
#include "os/files.hpp"

namespace rankbind {
namespace {

Words names_starting(const std::string& directory, std::string_view prefix) {
  auto names = list_directory(directory);
  std::erase_if(names, [&](const std::string& name) { return !name.starts_with(prefix); });
  return names;
}

std::size_t count_tiles(const std::string& device) {
  std::size_t tiles = names_starting(device, "tile").size();  // The xe driver.
  // i915 lists GTs. They are tiles on a card without a display; elsewhere one is a media engine.
  if (trim(kernel_text(device + "/class")) == "0x038000") {
    for (const auto& card : names_starting(device + "/drm", "card")) {
      const auto directory = fmt::format("{}/drm/{}/gt", device, card);
      tiles = std::max(tiles, names_starting(directory, "gt").size());
    }
  }
  return std::max<std::size_t>(tiles, 1);
}

// Level Zero shows each tile as a GPU, unless it is told to show cards.
void identify_intel_gpus(std::vector<Gpu>& gpus, const DriverQuery& query) {
  const bool cards = lookup(query.environment, "ZE_FLAT_DEVICE_HIERARCHY") == "COMPOSITE";
  std::vector<Gpu> known;
  int index = 0;
  for (Gpu gpu : gpus) {
    const auto device = query.root + sysfs_path(gpu.pci);
    const auto render = names_starting(device + "/drm", "renderD");
    if (render.empty()) continue;
    const bool usable = may_open(fmt::format("{}/dev/dri/{}", query.root, render.front()));
    const int tiles = static_cast<int>(count_tiles(device));
    gpu.tiles = cards ? tiles : 1;
    for (int left = cards ? 1 : tiles; left > 0; --left) {
      gpu.mask_index = usable ? std::optional(index++) : std::nullopt;
      known.push_back(gpu);
    }
  }
  if (!known.empty()) merge_driver_view(gpus, std::move(known), query.all_cpus);
}

}  // namespace

const GpuDriver intel_driver{Vendor::intel, identify_intel_gpus};

}  // namespace rankbind
