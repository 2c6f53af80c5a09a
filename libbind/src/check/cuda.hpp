#pragma once

#include "check/compare.hpp"

namespace rankbind {

/// Does the ordinal open the GPU that the other checks assumed? Pure.
Check check_cuda(const GpuUse& use, const CudaAnswer& answer);

}  // namespace rankbind
