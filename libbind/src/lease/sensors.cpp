#include "lease/sensors.hpp"

namespace rankbind {

Sensors::Sensors(const Topology& topology, const std::string& root) {
  for (const GpuDriver* driver : gpu_drivers) {
    if (driver->vendor != topology.vendor || driver->open_sensors == nullptr) continue;
    reader_ = driver->open_sensors(topology, root);
  }
}

GpuStatus Sensors::read(const Gpu& gpu) const {
  GpuStatus status{gpu.id, gpu.uuid, gpu.model, gpu.pci};
  if (reader_) reader_(status);
  if (status.ecc_errors > 0U) status.faults.emplace_back("uncorrected ECC errors");
  status.slots = slots_of_model(status.model, status.total_memory);
  return status;
}

}  // namespace rankbind
