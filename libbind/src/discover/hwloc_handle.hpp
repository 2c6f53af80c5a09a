#pragma once

#include <functional>
#include <memory>

#include "rankbind/id_set.hpp"

// hwloc's own objects, opaque here, for handing to another library that speaks hwloc.
struct hwloc_topology;
struct hwloc_bitmap_s;

namespace rankbind {

using HwlocTree = std::shared_ptr<hwloc_topology>;

/// Gives a tree when it is needed: from the cache, a large one takes milliseconds. May throw Error.
using TreeSource = std::function<HwlocTree()>;

std::shared_ptr<hwloc_bitmap_s> to_hwloc_bitmap(const IdSet& set);

}  // namespace rankbind
