#include <algorithm>

#include "base/text.hpp"
#include "discover/drivers.hpp"
#include "model/queries.hpp"
#include "os/files.hpp"

namespace rankbind {
namespace {

/// KFD packs bus, device and function into 16 bits. For the partitions of one GPU it also mixes
/// their number into the function, so that only the first has the GPU's real address.
PciAddress address_of(std::uint64_t domain, std::uint64_t location, const std::vector<Gpu>& gpus) {
  PciAddress pci{static_cast<std::uint32_t>(domain), static_cast<std::uint8_t>(location >> 8),
                 static_cast<std::uint8_t>(location >> 3 & 0x1f),
                 static_cast<std::uint8_t>(location & 7)};
  if (std::ranges::find(gpus, pci, &Gpu::pci) == gpus.end()) pci.function = 0;
  return pci;
}

/// The card's own files give the whole card's memory, also for a partition.
std::uint64_t memory_of_node(const std::string& node) {
  std::uint64_t bytes = 0;
  for (const auto& bank : list_directory(node + "/mem_banks")) {
    const std::string text = kernel_text(fmt::format("{}/mem_banks/{}/properties", node, bank));
    bytes += parse_integer<std::uint64_t>(find_field(text, "size_in_bytes", ' ').value_or(""))
                 .value_or(0);
  }
  return bytes;
}

// ROCm counts GPUs in the order of KFD's nodes, which is not PCI order, and passes over those whose
// properties or render device it may not open.
void identify_amd_gpus(std::vector<Gpu>& gpus, const DriverQuery& query) {
  const std::string directory = query.root + "/sys/class/kfd/kfd/topology/nodes";
  const auto node_count = list_directory(directory).size();
  if (node_count == 0) return;

  std::vector<Gpu> known;
  Words node_directories;
  int index = 0;
  for (std::size_t node = 0; node < node_count; ++node) {
    const auto text = read_kernel_file(fmt::format("{}/{}/properties", directory, node));
    const auto property = [&](const char* key) {
      const auto value = text ? find_field(*text, key, ' ') : std::nullopt;
      return parse_integer<std::uint64_t>(value.value_or("")).value_or(0);
    };
    if (property("simd_count") == 0) continue;

    Gpu& gpu = known.emplace_back();
    gpu.pci = address_of(property("domain"), property("location_id"), gpus);
    if (const auto id = property("unique_id"); id != 0) gpu.uuid = fmt::format("GPU-{:016x}", id);
    const auto product = query.root + sysfs_path(gpu.pci) + "/product_name";
    gpu.model = trim(kernel_text(product));
    node_directories.push_back(fmt::format("{}/{}", directory, node));
    if (may_open(query.root + "/dev/kfd") &&
        may_open(fmt::format("{}/dev/dri/renderD{}", query.root, property("drm_render_minor")))) {
      gpu.mask_index = index++;
    }
  }
  // The driver hides board_info on an APU, but old kernels have it for no GPU.
  const auto is_a_board = [&](const Gpu& gpu) {
    return path_exists(query.root + sysfs_path(gpu.pci) + "/board_info");
  };
  const bool tells_boards = std::ranges::any_of(known, is_a_board);
  for (Gpu& gpu : known) {
    const bool displays =
        kernel_text(query.root + sysfs_path(gpu.pci) + "/class").starts_with("0x03");
    gpu.integrated = tells_boards && displays && !is_a_board(gpu) && gpu.uuid.empty();
    const auto mode = kernel_text(query.root + sysfs_path(gpu.pci) + "/current_compute_partition");
    if (std::ranges::count(known, gpu.pci, &Gpu::pci) > 1 ||
        (trim(mode).ends_with("PX") && !mode.starts_with("SPX"))) {
      gpu.partition_memory = memory_of_node(node_directories[&gpu - known.data()]);
    }
  }
  merge_driver_view(gpus, std::move(known), query.all_cpus);
}

void read_amd_sensors(const std::string& root, GpuStatus& status) {
  const std::string directory = root + sysfs_path(status.pci) + "/";
  const auto text_of = [&](const std::string& name) { return kernel_text(directory + name); };
  // A device that is gone reads as all ones.
  if (text_of("config").starts_with("\xff\xff")) status.faults.emplace_back(lost_gpu_fault);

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

SensorReader open_amd_sensors(const Topology& /*topology*/, const std::string& root) {
  return std::bind_front(read_amd_sensors, root);
}

}  // namespace

const GpuDriver amd_driver{Vendor::amd, identify_amd_gpus, open_amd_sensors};

}  // namespace rankbind
