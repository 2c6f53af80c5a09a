#pragma once

#include <map>
#include <memory>
#include <string>

#include "discover/nvml.hpp"
#include "rankbind/gpus.hpp"

namespace rankbind {

/// Reads GPUs' memory, utilisation and faults: NVIDIA's from NVML, and AMD's from sysfs.
class Sensors {
 public:
  /// `root` is put before each path, so that tests can supply sysfs.
  explicit Sensors(const Topology& topology, std::string root = "");

  /// All but the holder.
  [[nodiscard]] GpuStatus read(const Gpu& gpu) const;
  [[nodiscard]] bool has_nvml() const { return !handles_.empty(); }

 private:
  void find_handles(const Topology& topology);
  void read_nvml(nvml::Device* device, GpuStatus& status) const;
  void read_amd(GpuStatus& status) const;

  Vendor vendor_;
  std::string root_;
  std::unique_ptr<nvml::Session> nvml_;
  /// Null for a GPU that was already lost when NVML was opened.
  std::map<PciAddress, nvml::Device*> handles_;
};

}  // namespace rankbind
