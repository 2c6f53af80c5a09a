#include "discover/drivers.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace rankbind {

SensorReader open_sensors(const Topology& topology, const std::string& root) {
  for (const GpuDriver* driver : gpu_drivers) {
    if (driver->vendor == topology.vendor && driver->open_sensors != nullptr) {
      return driver->open_sensors(topology, root);
    }
  }
  return nullptr;
}

bool may_open(const std::string& device_file) {
  return access(device_file.c_str(), R_OK | W_OK) == 0;
}

void merge_driver_view(std::vector<Gpu>& gpus, std::vector<Gpu> known, const CpuSet& all_cpus) {
  for (Gpu& gpu : known) {
    const auto place = std::ranges::find(gpus, gpu.pci, &Gpu::pci);
    gpu.locality = place != gpus.end() ? place->locality : Locality{all_cpus, {}};
    gpu.integrated |= place != gpus.end() && place->integrated;
  }
  for (Gpu& gpu : gpus) {
    if (std::ranges::find(known, gpu.pci, &Gpu::pci) != known.end()) continue;
    gpu.mask_index.reset();
    known.push_back(std::move(gpu));
  }
  std::ranges::stable_sort(known, {}, &Gpu::pci);
  for (int id = 0; auto& gpu : known) gpu.id = id++;
  gpus = std::move(known);
}

}  // namespace rankbind
