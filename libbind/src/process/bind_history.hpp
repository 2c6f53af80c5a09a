#pragma once

#include "rankbind/plan.hpp"

// What this process had before its own calls to `bind` and `bind_rank`, so that it may call again.
namespace rankbind {

/// This process's affinity when the library was loaded, before any binding narrowed it.
const CpuSet& initial_cpus();

/// The CPUs to divide among workers: our affinity, or what it was before `bind` narrowed it.
CpuSet own_pool();
void note_bind(const CpuSet& pool);
/// The same, but also from before `bind_rank`.
CpuSet pool_before_binding();

/// The environment, with whatever `bind_rank` set and the user has not changed since put back.
Environment environment_before_bind_rank();
void note_bind_rank(const Environment& before, const RankPlan& rank);

}  // namespace rankbind
