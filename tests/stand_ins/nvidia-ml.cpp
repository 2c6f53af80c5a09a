// Stands in for libnvidia-ml.so.1 on machines without an NVIDIA driver.
//
// NVML_STAND_IN names a file with a line for each GPU, of words such as
//   pci=00000000:23:00.0 uuid=GPU-aa name=A100 minor=0 mig=MIG-1 mig=MIG-2 forbidden=1
// nvmlInit_v2 creates FILE.opened, so that a test can tell whether NVML was used.

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "topology/nvml_api.hpp"

namespace rankbind::nvml {

struct Device {
  std::map<std::string, std::string> fields;
  std::deque<Device*> partitions;
};

namespace {

constexpr Status not_supported = 3;
constexpr Status no_permission = 4;
constexpr Status not_found = 6;
constexpr Status driver_not_loaded = 9;

std::deque<Device> gpus;
std::deque<Device> partitions;

Status copy_field(Device* device, const char* key, char* text, unsigned size) {
  if (!device->fields.contains(key)) return not_supported;
  std::snprintf(text, size, "%s", device->fields[key].c_str());
  return success;
}

}  // namespace

extern "C" {

#define DECLARE(name, parameters) Status name parameters;
RANKBIND_NVML_FUNCTIONS(DECLARE)

Status nvmlInit_v2() {
  const char* path = std::getenv("NVML_STAND_IN");
  if (path == nullptr) return driver_not_loaded;
  const std::ofstream mark(std::string(path) + ".opened");
  gpus.clear();
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    Device& gpu = gpus.emplace_back();
    std::istringstream words(line);
    for (std::string key, value; std::getline(words >> std::ws, key, '=') >> value;) {
      gpu.fields[key] = value;
      if (key == "mig")
        gpu.partitions.push_back(&partitions.emplace_back(Device{{{"uuid", value}}}));
    }
  }
  return success;
}

Status nvmlShutdown() { return success; }

Status nvmlDeviceGetCount_v2(unsigned* count) {
  *count = gpus.size();
  return success;
}

Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Device** device) {
  *device = &gpus.at(index);
  return (*device)->fields.contains("forbidden") ? no_permission : success;
}

Status nvmlDeviceGetPciInfo_v3(Device* device, PciInfo* pci) {
  return copy_field(device, "pci", pci->bus_id.data(), pci->bus_id.size());
}

Status nvmlDeviceGetUUID(Device* device, char* text, unsigned size) {
  return copy_field(device, "uuid", text, size);
}

Status nvmlDeviceGetName(Device* device, char* text, unsigned size) {
  return copy_field(device, "name", text, size);
}

Status nvmlDeviceGetMinorNumber(Device* device, unsigned* minor) {
  if (!device->fields.contains("minor")) return not_supported;
  *minor = std::stoul(device->fields["minor"]);
  return success;
}

Status nvmlDeviceGetMaxMigDeviceCount(Device* device, unsigned* count) {
  *count = device->partitions.empty() ? 0 : 7;
  return success;
}

Status nvmlDeviceGetMigDeviceHandleByIndex(Device* device, unsigned index, Device** partition) {
  if (index >= device->partitions.size()) return not_found;
  *partition = device->partitions[index];
  return success;
}

}  // extern "C"
}  // namespace rankbind::nvml
