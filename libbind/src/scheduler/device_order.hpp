#pragma once

#include "rankbind/environment.hpp"
#include "rankbind/topology.hpp"

namespace rankbind {

/// An environment whose GPU mask, as we read it, lists the GPUs as this process's runtime numbers
/// them. CUDA puts the fastest of unlike GPUs first, and only its driver knows which that is, so
/// there this starts the driver.
Environment environment_in_runtime_order(const Topology& topology);

}  // namespace rankbind
