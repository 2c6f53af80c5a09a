#pragma once

#include "check/compare.hpp"

namespace rankbind {

/// What the CUDA driver says of one ordinal.
struct CudaAnswer {
  /// Empty if the ordinal opens no device.
  std::optional<PciAddress> pci;
  /// Why the driver could not be asked, if it could not.
  std::string obstacle;
};

/// Initialises the driver, which can take seconds. It makes no context.
CudaAnswer ask_cuda(int ordinal);

/// Does the ordinal open the GPU that the other checks assumed? Pure.
Check check_cuda(const GpuUse& use, const CudaAnswer& answer);

}  // namespace rankbind
