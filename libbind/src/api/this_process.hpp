#pragma once

#include <optional>

#include "plan/gpu_mask.hpp"

// What the library's calls need to know of the process that makes them.
namespace rankbind {

/// This process's affinity when the library was loaded, before any binding narrowed it.
const CpuSet& initial_cpus();

/// For calls that bind nothing: this machine, or the one in RANKBIND_TOPOLOGY even if it is
/// another.
Topology describe_machine(const Environment& environment, std::optional<Vendor> vendor = {});

/// The index that the vendor's tool shows. In a container, nvidia-smi counts from 0.
int physical_index(const Topology& topology, const Gpu& gpu);

/// The GPU with that index, or else the mask's first. Throws InputError if there is none.
const Gpu& select_gpu(const Topology& topology, const Environment& environment,
                      std::optional<int> index);

/// The value of the first GPU mask that is set and not blank.
std::optional<std::string> any_mask(const Environment& environment);

/// All of a GPU's near cores that this process may use, their memory, and its nearest NICs.
RankPlan everything_near(const Topology& topology, const Gpu& gpu, const Environment& environment);

}  // namespace rankbind
