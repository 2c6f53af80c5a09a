#include <algorithm>

#include "base/environment.hpp"
#include "discover/drivers.hpp"
#include "discover/nvml.hpp"
#include "model/vendors.hpp"
#include "os/files.hpp"

namespace rankbind {
namespace {

bool mask_holds(const Environment& environment, std::string_view text) {
  const auto mask = value_of(environment, traits(Vendor::nvidia).mask.variable);
  return lower_case(mask).find(text) != std::string::npos;
}

/// Every GPU that the driver runs, in PCI order. These files ignore containers and cgroups.
std::vector<Gpu> read_driver_files(const std::string& root) {
  std::vector<Gpu> gpus;
  const std::string directory = root + "/proc/driver/nvidia/gpus";
  for (const auto& name : list_directory(directory)) {
    const auto pci = PciAddress::parse(name);
    const auto text = read_kernel_file(fmt::format("{}/{}/information", directory, name));
    if (!pci || !text) continue;
    const auto field = [&](const char* key) { return find_field(*text, key, ':').value_or(""); };
    if (field("GPU Excluded") == "Yes" || field("Blacklisted") == "Yes") continue;

    Gpu& gpu = gpus.emplace_back();
    gpu.pci = *pci;
    gpu.model = field("Model");
    gpu.minor = parse_integer(field("Device Minor"));
    // Until the GPU has been opened once, the line is missing or is all question marks.
    if (field("GPU UUID").find('?') == std::string_view::npos) gpu.uuid = field("GPU UUID");
  }
  std::ranges::sort(gpus, {}, &Gpu::pci);
  return gpus;
}

void number_by_device_files(std::vector<Gpu>& known, const std::string& root) {
  for (int index = 0; auto& gpu : known) {
    // An old driver gives no minor number, so there is nothing to test.
    if (!gpu.minor || may_open(fmt::format("{}/dev/nvidia{}", root, *gpu.minor))) {
      gpu.mask_index = index++;
    }
  }
}

bool files_suffice(const std::vector<Gpu>& known, const DriverQuery& query) {
  const bool needs_uuids = query.needs_uuids || mask_holds(query.environment, "gpu-");
  const auto lacking = [&](const Gpu& gpu) {
    return !gpu.minor || (needs_uuids && gpu.mask_index && gpu.uuid.empty());
  };
  // The device files appear only when the driver is first used, and NVML makes them.
  return !known.empty() && path_exists(query.root + "/dev/nvidiactl") &&
         std::ranges::none_of(known, lacking) && !mask_holds(query.environment, "mig-");
}

void number_by_nvml(std::vector<Gpu>& known, std::vector<Gpu> usable) {
  for (Gpu& gpu : known) gpu.mask_index.reset();
  for (int index = 0; auto& gpu : usable) {
    gpu.mask_index = index++;
    std::erase_if(known, [&](const Gpu& other) { return other.pci == gpu.pci; });
    known.push_back(std::move(gpu));
  }
}

/// An MPS daemon numbers the GPUs within its own mask, and CUDA counts no whole GPU that has MIG
/// instances.
bool cuda_may_renumber(const std::vector<Gpu>& known, const std::string& root) {
  const auto has_instances = [&](const Gpu& gpu) {
    const auto mig =
        fmt::format("{}/proc/driver/nvidia/capabilities/gpu{}/mig", root, gpu.minor.value_or(0));
    return gpu.mask_index && (!gpu.partitions.empty() || !list_directory(mig).empty());
  };
  return !known.empty() && (path_exists(root + "/tmp/nvidia-mps/control") ||
                            std::ranges::any_of(known, has_instances));
}

void identify_nvidia_gpus(std::vector<Gpu>& gpus, const DriverQuery& query) {
  std::vector<Gpu> known = read_driver_files(query.root);
  number_by_device_files(known, query.root);

  // gVisor and WSL pass a GPU through and show neither it nor the driver's files.
  const bool any_sign = query.needs_uuids || !gpus.empty() || !known.empty() ||
                        path_exists(query.root + "/dev/nvidiactl") ||
                        path_exists(query.root + "/dev/dxg");
  const bool asks_nvml = any_sign && !query.files_only && !files_suffice(known, query);
  const auto session = asks_nvml ? nvml::Session::open() : nullptr;
  if (session) number_by_nvml(known, session->gpus());
  const bool renumbers = cuda_may_renumber(known, query.root);
  for (Gpu& gpu : known) gpu.index_is_certain = !renumbers && (session || gpu.minor);
  if (session || !known.empty()) merge_driver_view(gpus, std::move(known), query.all_cpus);
}

void add_mig_partitions(std::vector<Gpu>& gpus, const Environment& environment) {
  const auto session = mask_holds(environment, "mig-") ? nvml::Session::open() : nullptr;
  if (!session) return;
  for (Gpu& real : session->gpus()) {
    const auto gpu = std::ranges::find(gpus, real.pci, &Gpu::pci);
    if (gpu != gpus.end()) gpu->partitions = std::move(real.partitions);
  }
}

SensorReader open_nvml_sensors(const Topology& topology, const std::string& /*root*/) {
  const std::shared_ptr session = topology.gpus.empty() ? nullptr : nvml::Session::open();
  const auto handles = session ? session->handles(topology.gpus) : nvml::Handles();
  if (handles.empty()) return nullptr;
  return [session, handles](GpuStatus& status) {
    const auto handle = handles.find(status.pci);
    if (handle != handles.end()) session->read_sensors(handle->second, status);
  };
}

}  // namespace

const GpuDriver nvidia_driver{Vendor::nvidia, identify_nvidia_gpus, open_nvml_sensors,
                              add_mig_partitions};

}  // namespace rankbind
