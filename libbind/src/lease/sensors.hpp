#pragma once

#include "discover/drivers.hpp"

namespace rankbind {

/// Reads GPUs' memory, utilisation and faults, through their vendor's driver.
class Sensors {
 public:
  /// `root` is put before each path, so that tests can supply sysfs.
  explicit Sensors(const Topology& topology, const std::string& root = "");

  /// Everything but the holder of its lease.
  [[nodiscard]] GpuStatus read(const Gpu& gpu) const;
  [[nodiscard]] bool driver_answers() const { return reader_ != nullptr; }

 private:
  SensorReader reader_;
};

}  // namespace rankbind
