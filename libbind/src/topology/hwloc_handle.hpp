#pragma once

#include <memory>

#include "rankbind/id_set.hpp"

// hwloc's own objects, opaque here, for handing to another library that speaks hwloc.
struct hwloc_topology;
struct hwloc_bitmap_s;

namespace rankbind {

using HwlocTree = std::shared_ptr<hwloc_topology>;

std::shared_ptr<hwloc_bitmap_s> to_hwloc_bitmap(const IdSet& set);

}  // namespace rankbind
