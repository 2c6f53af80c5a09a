#pragma once

#include <optional>

#include "plan/gpu_mask.hpp"

// What the library's calls need to know of the process that makes them.
namespace rankbind {

/// This process's affinity when the library was loaded, before any binding narrowed it.
const CpuSet& initial_cpus();

/// The CPUs to divide among workers: our affinity, or what it was before `bind` narrowed it.
CpuSet own_pool();
void note_bind(const CpuSet& pool);

/// The environment, with whatever `bind_rank` set and the user has not changed since put back.
Environment environment_before_bind_rank();
void note_bind_rank(const Environment& before, const RankPlan& rank);

/// For calls that bind nothing: this machine, or whichever RANKBIND_TOPOLOGY describes.
Topology describe_machine(const Environment& environment, std::optional<Vendor> vendor = {});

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
