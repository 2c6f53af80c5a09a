// Stands in for libcuda.so.1 on machines without an NVIDIA driver.
//
// CUDA_STAND_IN lists the GPUs in the driver's order, each as its PCI address or as ADDRESS=UUID.
// CUDA_VISIBLE_DEVICES picks among them. Without CUDA_STAND_IN it fails as the Toolkit's stub does.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include "discover/cuda.hpp"

namespace rankbind::cuda {
namespace {

constexpr Result stub_library = 34;

std::vector<std::string> devices;

std::vector<std::string> entries_of(const char* list) {
  std::vector<std::string> entries;
  std::istringstream text(list);
  for (std::string entry; std::getline(text, entry, ',');) entries.push_back(entry);
  return entries;
}

}  // namespace

extern "C" {

Init cuInit;
DeviceGet cuDeviceGet;
DeviceGetPciBusId cuDeviceGetPCIBusId;

Result cuInit(unsigned /*flags*/) {
  const char* all = std::getenv("CUDA_STAND_IN");
  if (all == nullptr) return stub_library;
  devices = entries_of(all);
  if (const char* mask = std::getenv("CUDA_VISIBLE_DEVICES")) {
    const auto unmasked = std::move(devices);
    devices.clear();
    for (const auto& entry : entries_of(mask)) {
      const auto has_uuid = [&](const auto& gpu) { return gpu.find('=' + entry) != gpu.npos; };
      const std::size_t index = entry.starts_with("GPU-")
                                    ? std::ranges::find_if(unmasked, has_uuid) - unmasked.begin()
                                    : std::stoul(entry);
      if (index >= unmasked.size()) break;
      if (std::ranges::count(devices, unmasked[index]) > 0) {
        devices.clear();
        return invalid_device;
      }
      devices.push_back(unmasked[index]);
    }
  }
  return devices.empty() ? no_device : success;
}

Result cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return static_cast<std::size_t>(ordinal) < devices.size() ? success : invalid_device;
}

Result cuDeviceGetPCIBusId(char* text, int size, int device) {
  std::snprintf(text, size, "%s", devices.at(device).substr(0, devices[device].find('=')).c_str());
  return success;
}

Result cuDevicePrimaryCtxRetain(void** /*context*/, int /*device*/) { return success; }
Result cuCtxSetCurrent(void* /*context*/) { return success; }
Result cuMemAlloc_v2(unsigned long long* /*memory*/, std::size_t /*bytes*/) { return success; }

}  // extern "C"
}  // namespace rankbind::cuda
