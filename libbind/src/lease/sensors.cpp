#include "lease/sensors.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "model/queries.hpp"
#include "os/files.hpp"

namespace rankbind {
namespace {

constexpr const char* lost = "fell off the bus";

}  // namespace

Sensors::Sensors(const Topology& topology, std::string root)
    : vendor_(topology.vendor), root_(std::move(root)) {
  if (vendor_ == Vendor::nvidia && !topology.gpus.empty()) nvml_ = nvml::Session::open();
  if (nvml_) find_handles(topology);
}

void Sensors::find_handles(const Topology& topology) {
  unsigned count = 0;
  nvml_->nvmlDeviceGetCount_v2(&count);
  for (unsigned index = 0; index < count; ++index) {
    nvml::Device* device = nullptr;
    nvml::PciInfo pci{};
    nvml::Status status = nvml_->nvmlDeviceGetHandleByIndex_v2(index, &device);
    if (status == nvml::success) status = nvml_->nvmlDeviceGetPciInfo_v3(device, &pci);
    if (const auto address = PciAddress::parse(pci.bus_id.data())) handles_[*address] = device;

    // A lost GPU will not say where it is, but it keeps its place in the count.
    const auto gpu = std::ranges::find(topology.gpus, std::optional<int>(index), &Gpu::mask_index);
    if (status == nvml::gpu_is_lost && gpu != topology.gpus.end()) {
      handles_.emplace(gpu->pci, nullptr);
    }
  }
}

GpuStatus Sensors::read(const Gpu& gpu) const {
  GpuStatus status{gpu.id, gpu.uuid, gpu.model, gpu.pci};
  if (const auto handle = handles_.find(gpu.pci); handle != handles_.end()) {
    read_nvml(handle->second, status);
  }
  if (vendor_ == Vendor::amd) read_amd(status);
  if (status.ecc_errors > 0U) status.faults.emplace_back("uncorrected ECC errors");
  status.slots = slots_of_model(status.model, status.total_memory);
  return status;
}

void Sensors::read_nvml(nvml::Device* device, GpuStatus& status) const {
  if (device == nullptr) return status.faults.push_back(lost);
  const auto ok = [&](nvml::Status result) {
    if (result == nvml::gpu_is_lost) append_unique(status.faults, lost);
    if (result == nvml::reset_required) append_unique(status.faults, "needs a reset");
    return result == nvml::success;
  };
  std::array<char, nvml::text_size> text{};
  if (ok(nvml_->nvmlDeviceGetName(device, text.data(), nvml::text_size))) {
    status.model = text.data();
  }
  if (ok(nvml_->nvmlDeviceGetUUID(device, text.data(), nvml::text_size))) status.uuid = text.data();
  if (nvml::Memory memory{}; ok(nvml_->nvmlDeviceGetMemoryInfo(device, &memory))) {
    status.total_memory = memory.total;
    status.free_memory = memory.free;
  }
  if (nvml::Utilization busy{}; ok(nvml_->nvmlDeviceGetUtilizationRates(device, &busy))) {
    status.utilization = busy.gpu;
  }
  if (unsigned long long errors = 0; ok(nvml_->nvmlDeviceGetTotalEccErrors(
          device, nvml::uncorrected, nvml::since_driver_load, &errors))) {
    status.ecc_errors = errors;
  }
  unsigned ignored = 0;
  unsigned failed = 0;
  if (ok(nvml_->nvmlDeviceGetRemappedRows(device, &ignored, &ignored, &ignored, &failed)) &&
      failed != 0) {
    status.faults.emplace_back("a bad memory row could not be replaced");
  }
}

void Sensors::read_amd(GpuStatus& status) const {
  const std::string directory = root_ + sysfs_path(status.pci) + "/";
  const auto text_of = [&](const std::string& name) {
    return read_kernel_file(directory + name).value_or("");
  };
  // A device that is gone reads as all ones.
  if (text_of("config").starts_with("\xff\xff")) status.faults.emplace_back(lost);

  status.total_memory = parse_integer<std::uint64_t>(text_of("mem_info_vram_total"));
  const auto used = parse_integer<std::uint64_t>(text_of("mem_info_vram_used"));
  if (used && status.total_memory >= used) status.free_memory = *status.total_memory - *used;
  status.utilization = parse_integer(text_of("gpu_busy_percent"));
  for (const auto& name : list_directory(directory + "ras")) {
    if (!name.ends_with("_err_count")) continue;
    const std::string counts = text_of("ras/" + name);
    if (const auto errors =
            parse_integer<std::uint64_t>(find_field(counts, "ue", ':').value_or(""))) {
      status.ecc_errors = status.ecc_errors.value_or(0) + *errors;
    }
  }
}

}  // namespace rankbind
