#pragma once

#include <string>
#include <vector>

#include "rankbind/plan.hpp"
#include "rankbind/topology.hpp"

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
};

void ask_nvidia_driver(std::vector<Gpu>& gpus, const DriverQuery& query);
void ask_amd_driver(std::vector<Gpu>& gpus, const DriverQuery& query);
void ask_intel_driver(std::vector<Gpu>& gpus, const DriverQuery& query);

/// Adds the MIG partitions to GPUs from a topology file, if the mask names one.
void add_mig_partitions(std::vector<Gpu>& gpus, const Environment& environment);

/// Whether a device file is there, and both its mode and the device cgroup let us open it.
/// It is not opened: that would wake the GPU.
bool may_open(const std::string& device_file);

/// Replaces `gpus` with the driver's `known` ones, placed where the PCI tree has them. GPUs that
/// the driver did not mention remain, unusable. Ids then count in PCI order.
void merge_driver_view(std::vector<Gpu>& gpus, std::vector<Gpu> known, const CpuSet& all_cpus);

}  // namespace rankbind
