#pragma once

#include "model/observation.hpp"

// The part of the CUDA driver's C interface that we call, declared here so that rankbind builds
// without the CUDA Toolkit.
namespace rankbind::cuda {

using Result = int;
inline constexpr Result success = 0;
inline constexpr Result no_device = 100;
inline constexpr Result invalid_device = 101;

using Init = Result(unsigned flags);
using DeviceGet = Result(int* device, int ordinal);
using DeviceGetPciBusId = Result(char* text, int size, int device);

/// Asks which GPU an ordinal opens. It initialises the driver, which can take seconds, but makes no
/// context.
CudaAnswer ask(int ordinal);

}  // namespace rankbind::cuda
