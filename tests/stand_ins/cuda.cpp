// Stands in for libcuda.so.1 on machines without an NVIDIA driver.
//
// CUDA_STAND_IN lists the GPUs' PCI addresses in the driver's order. CUDA_VISIBLE_DEVICES picks
// among them by index. Without CUDA_STAND_IN it fails as the Toolkit's stub library does.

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
      if (std::stoul(entry) >= unmasked.size()) break;
      devices.push_back(unmasked[std::stoul(entry)]);
    }
  }
  return devices.empty() ? no_device : success;
}

Result cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return static_cast<std::size_t>(ordinal) < devices.size() ? success : invalid_device;
}

Result cuDeviceGetPCIBusId(char* text, int size, int device) {
  std::snprintf(text, size, "%s", devices.at(device).c_str());
  return success;
}

}  // extern "C"
}  // namespace rankbind::cuda
