#include "discover/nvml.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "base/lists.hpp"
#include "discover/drivers.hpp"

namespace rankbind::nvml {

std::unique_ptr<Session> Session::open(std::string* error) {
  const auto library = SharedLibrary::open("libnvidia-ml.so.1");
  if (!library) {
    if (error != nullptr) *error = dlerror();
    return nullptr;
  }
  auto session = std::make_unique<Session>(*library);
  const Status status = session->nvmlInit_v2();
  session->initialised_ = status == success;
  if (session->initialised_) return session;
  if (error != nullptr) {
    *error = fmt::format("nvmlInit fails with error {}", static_cast<int>(status));
    auto* explain = library->find<const char*(Status)>("nvmlErrorString");
    if (explain != nullptr) *error += fmt::format(": {}", explain(status));
  }
  return nullptr;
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

Handles Session::handles(const std::vector<Gpu>& gpus) const {
  Handles found;
  unsigned count = 0;
  nvmlDeviceGetCount_v2(&count);
  for (unsigned index = 0; index < count; ++index) {
    Device* device = nullptr;
    PciInfo pci{};
    Status status = nvmlDeviceGetHandleByIndex_v2(index, &device);
    if (status == success) status = nvmlDeviceGetPciInfo_v3(device, &pci);
    if (const auto address = PciAddress::parse(pci.bus_id.data())) found[*address] = device;

    // A lost GPU does not give its address, but it keeps its index.
    const auto gpu = std::ranges::find(gpus, std::optional<int>(index), &Gpu::mask_index);
    if (status == gpu_is_lost && gpu != gpus.end()) found.emplace(gpu->pci, nullptr);
  }
  return found;
}

void Session::read_sensors(Device* device, GpuStatus& status) const {
  if (device == nullptr) return status.faults.push_back(lost_gpu_fault);
  const auto ok = [&](Status result) {
    if (result == gpu_is_lost) append_unique(status.faults, lost_gpu_fault);
    if (result == reset_required) append_unique(status.faults, "needs a reset");
    return result == success;
  };
  std::array<char, text_size> text{};
  if (ok(nvmlDeviceGetName(device, text.data(), text_size))) status.model = text.data();
  if (ok(nvmlDeviceGetUUID(device, text.data(), text_size))) status.uuid = text.data();
  if (Memory memory{}; ok(nvmlDeviceGetMemoryInfo(device, &memory))) {
    status.total_memory = memory.total;
    status.free_memory = memory.free;
  }
  if (Utilization busy{}; ok(nvmlDeviceGetUtilizationRates(device, &busy))) {
    status.utilization = busy.gpu;
  }
  if (unsigned long long errors = 0;
      ok(nvmlDeviceGetTotalEccErrors(device, uncorrected, since_driver_load, &errors))) {
    status.ecc_errors = errors;
  }
  unsigned ignored = 0;
  unsigned failed = 0;
  if (ok(nvmlDeviceGetRemappedRows(device, &ignored, &ignored, &ignored, &failed)) && failed != 0) {
    status.faults.emplace_back("a bad memory row could not be replaced");
  }
}

}  // namespace rankbind::nvml
