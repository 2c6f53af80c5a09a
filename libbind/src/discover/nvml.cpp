#include "discover/nvml.hpp"

#include <algorithm>

namespace rankbind::nvml {

std::unique_ptr<Session> Session::open() {
  const auto library = SharedLibrary::open("libnvidia-ml.so.1");
  if (!library) return nullptr;
  auto session = std::make_unique<Session>(*library);
  session->initialised_ = session->nvmlInit_v2() == success;
  return session->initialised_ ? std::move(session) : nullptr;
}

Session::~Session() {
  if (initialised_) nvmlShutdown();
}

std::vector<Gpu> Session::gpus() const {
  std::vector<Gpu> gpus;
  unsigned count = 0;
  if (nvmlDeviceGetCount_v2(&count) != success) return gpus;
  for (unsigned index = 0; index < count; ++index) {
    Device* device = nullptr;
    PciInfo pci{};
    // NVML may count a GPU that it then has no permission to open.
    if (nvmlDeviceGetHandleByIndex_v2(index, &device) != success) continue;
    if (nvmlDeviceGetPciInfo_v3(device, &pci) != success) continue;

    Gpu& gpu = gpus.emplace_back();
    gpu.pci = PciAddress::parse(pci.bus_id.data()).value_or(PciAddress{});
    std::array<char, text_size> text{};
    if (nvmlDeviceGetUUID(device, text.data(), text_size) == success) gpu.uuid = text.data();
    if (nvmlDeviceGetName(device, text.data(), text_size) == success) gpu.model = text.data();
    if (unsigned minor = 0; nvmlDeviceGetMinorNumber(device, &minor) == success) gpu.minor = minor;
    gpu.partitions = partitions_of(device);
  }
  std::ranges::sort(gpus, {}, &Gpu::pci);
  return gpus;
}

std::vector<std::string> Session::partitions_of(Device* device) const {
  std::vector<std::string> uuids;
  unsigned slots = 0;
  if (nvmlDeviceGetMaxMigDeviceCount(device, &slots) != success) return uuids;
  for (unsigned slot = 0; slot < slots; ++slot) {
    Device* partition = nullptr;
    std::array<char, text_size> uuid{};
    if (nvmlDeviceGetMigDeviceHandleByIndex(device, slot, &partition) == success &&
        nvmlDeviceGetUUID(partition, uuid.data(), text_size) == success) {
      uuids.emplace_back(uuid.data());
    }
  }
  return uuids;
}

}  // namespace rankbind::nvml
