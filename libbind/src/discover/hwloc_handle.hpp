#pragma once

#include <functional>
#include <memory>

struct hwloc_topology;

namespace rankbind {

using HwlocTree = std::shared_ptr<hwloc_topology>;

/// Gives a tree when it is needed: from the cache, a large one takes milliseconds. May throw Error.
using TreeSource = std::function<HwlocTree()>;

}  // namespace rankbind
