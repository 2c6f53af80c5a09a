#pragma once

#include <array>

// The part of NVML's C interface that we call, declared here so that rankbind builds without the
// CUDA Toolkit. tests/unit/nvml_header_test.cpp checks it against NVIDIA's nvml.h.
namespace rankbind::nvml {

using Status = int;
inline constexpr Status success = 0;
inline constexpr Status gpu_is_lost = 15;
inline constexpr Status reset_required = 16;

// Which ECC errors to count.
inline constexpr int uncorrected = 1;
inline constexpr int since_driver_load = 0;

struct Device;

inline constexpr unsigned text_size = 96;

struct PciInfo {
  std::array<char, 16> legacy_bus_id;
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_id;
  unsigned subsystem_id;
  std::array<char, 32> bus_id;
};

struct Memory {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

struct Utilization {
  unsigned gpu;
  unsigned memory;
};

// X(name, parameters) for each function. All return a Status.
#define RANKBIND_NVML_FUNCTIONS(X)                                                    \
  X(nvmlInit_v2, ())                                                                  \
  X(nvmlShutdown, ())                                                                 \
  X(nvmlDeviceGetCount_v2, (unsigned*))                                               \
  X(nvmlDeviceGetHandleByIndex_v2, (unsigned, Device**))                              \
  X(nvmlDeviceGetPciInfo_v3, (Device*, PciInfo*))                                     \
  X(nvmlDeviceGetUUID, (Device*, char*, unsigned))                                    \
  X(nvmlDeviceGetName, (Device*, char*, unsigned))                                    \
  X(nvmlDeviceGetMinorNumber, (Device*, unsigned*))                                   \
  X(nvmlDeviceGetMemoryInfo, (Device*, Memory*))                                      \
  X(nvmlDeviceGetUtilizationRates, (Device*, Utilization*))                           \
  X(nvmlDeviceGetTotalEccErrors, (Device*, int, int, unsigned long long*))            \
  X(nvmlDeviceGetRemappedRows, (Device*, unsigned*, unsigned*, unsigned*, unsigned*)) \
  X(nvmlDeviceGetMaxMigDeviceCount, (Device*, unsigned*))                             \
  X(nvmlDeviceGetMigDeviceHandleByIndex, (Device*, unsigned, Device**))

}  // namespace rankbind::nvml
