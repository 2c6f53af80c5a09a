#pragma once

#include <hwloc.h>

#include "discover/hardware.hpp"

// The parts of the hwloc reader. Nothing outside topology/hwloc_*.cpp includes this.
namespace rankbind {

IdSet to_id_set(hwloc_const_bitmap_t bitmap);

/// Every object of a type, in the tree's order.
std::vector<hwloc_obj_t> objects_of_type(hwloc_topology_t tree, hwloc_obj_type_t type);

/// Calls `visit(from, to, value)` for each entry of the distance matrices called `name`.
template <typename Visit>
void for_each_distance(hwloc_topology_t tree, const char* name, Visit visit) {
  hwloc_distances_s* matrix = nullptr;
  unsigned count = 1;
  if (hwloc_distances_get_by_name(tree, name, &count, &matrix, 0) != 0 || count == 0) return;
  for (unsigned from = 0; from < matrix->nbobjs; ++from) {
    for (unsigned to = 0; to < matrix->nbobjs; ++to) {
      visit(matrix->objs[from], matrix->objs[to], matrix->values[from * matrix->nbobjs + to]);
    }
  }
  hwloc_distances_release(tree, matrix);
}

void read_processors(hwloc_topology_t tree, Topology& topology);
void read_memory(hwloc_topology_t tree, Topology& topology);
void read_devices(hwloc_topology_t tree, Hardware& hardware);

/// Throws if this hwloc is blind to the machine's GPUs, as it would then pass for one without any.
void require_pci_discovery(hwloc_topology_t tree);

}  // namespace rankbind
