#pragma once

#include "plan/gpu_mask.hpp"

// Which GPU a library call means, and what is near it.
namespace rankbind {

/// The index that the vendor's tool shows. In a container, nvidia-smi counts from 0.
int physical_index(const Topology& topology, const Gpu& gpu);

/// The GPU with that index, or else the mask's first. Throws InputError if there is none.
const Gpu& select_gpu(const Topology& topology, const Environment& environment,
                      std::optional<int> index);

/// The first entry of the GPU mask, unless it is blank. Without GPUs, any vendor's mask counts.
std::optional<std::string> first_mask_entry(const Topology& topology,
                                            const Environment& environment);

/// All of a GPU's near cores that this process may use, their memory, and its nearest NICs.
RankPlan everything_near(const Topology& topology, const Gpu& gpu, const Environment& environment);

}  // namespace rankbind
