#pragma once

#include <array>

#include "rankbind/gpus.hpp"

// The PCI tree says where GPUs are. Their drivers say who they are, which of them this process may
// use, and how a mask numbers those. Without a driver, the GPUs are left as they are.
namespace rankbind {

struct DriverQuery {
  /// The locality of a GPU that a driver knows and the PCI tree lacks, as in a sandbox.
  CpuSet all_cpus;
  Environment environment;
  /// The caller will look GPUs up by UUID, whatever the mask holds.
  bool needs_uuids = false;
  /// Put before each path, so that tests can supply the drivers' files.
  std::string root;
  /// Read only the drivers' files, and open no library.
  bool files_only = false;
};

/// Adds what a driver's sensors say to the status of the GPU with `status.pci`.
using SensorReader = std::function<void(GpuStatus& status)>;

inline constexpr const char* lost_gpu_fault = "fell off the bus";

/// What one vendor's driver_*.cpp offers.
struct GpuDriver {
  Vendor vendor;
  void (*identify)(std::vector<Gpu>& gpus, const DriverQuery& query);
  /// Null if it has no sensors. The result is empty if the driver does not answer.
  SensorReader (*open_sensors)(const Topology& topology, const std::string& root) = nullptr;
  /// Adds the partitions that the mask may name to GPUs from a topology file. May be null.
  void (*add_partitions)(std::vector<Gpu>& gpus, const Environment& environment) = nullptr;
};

extern const GpuDriver nvidia_driver, amd_driver, intel_driver;
inline constexpr std::array gpu_drivers{&nvidia_driver, &amd_driver, &intel_driver};

/// The sensors of the topology's GPUs. Empty if their driver has none, or does not answer.
SensorReader open_sensors(const Topology& topology, const std::string& root = "");

/// Whether a device file is there, and both its mode and the device cgroup let us open it.
/// It is not opened: that would wake the GPU.
bool may_open(const std::string& device_file);

/// Replaces `gpus` with the driver's `known` ones, placed where the PCI tree has them. GPUs that
/// the driver did not mention remain, unusable. Ids then count in PCI order.
void merge_driver_view(std::vector<Gpu>& gpus, std::vector<Gpu> known, const CpuSet& all_cpus);

}  // namespace rankbind
