#pragma once

#include <optional>

#include "model/launchers.hpp"

namespace rankbind {

/// What the launcher had to hand out, if we can tell. It may have pinned this rank to much less.
std::optional<CpuSet> launcher_pool(const Topology& topology, const Membership& member,
                                    const Environment& environment, const CpuSet& own_cpus);

}  // namespace rankbind
