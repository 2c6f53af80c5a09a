#pragma once

#include <vector>

#include "plan/cpu_layout.hpp"

namespace rankbind {

/// Claims on the same CPUs.
struct ClaimGroup {
  CpuSet near;
  /// What it may take: the near and extra CPUs in the pool, or the whole pool if it is far.
  CpuSet reach;
  bool far = false;
  std::vector<int> members;
  CpuSet owned;
};

/// Sets what each of some overlapping groups owns: GPUs at different depths of the tree, or a far
/// GPU and all the others. Returns whether every member has a unit of that grain.
bool settle_contest(const Topology& topology, const CpuLayout& layout,
                    const std::vector<ClaimGroup*>& groups, Grain grain);

}  // namespace rankbind
