#include <algorithm>
#include <tuple>

#include "discover/hwloc_tree.hpp"

namespace rankbind {
namespace {

std::vector<CpuSet> cpus_of_each(hwloc_topology_t tree, hwloc_obj_type_t type, const CpuSet& all) {
  std::vector<CpuSet> sets;
  for (auto* object : objects_of_type(tree, type)) {
    if (auto cpus = to_id_set(object->cpuset) & all; !cpus.empty()) sets.push_back(std::move(cpus));
  }
  return sets;
}

std::string_view subtype_of(hwloc_obj_t object) {
  return object->subtype != nullptr ? object->subtype : "";
}

/// hwloc gives HBM, CXL and GPU memory the CPUs that are near them. Of the nodes that claim a CPU,
/// its ordinary memory sorts first.
auto dram_first_order(hwloc_obj_t node) {
  const bool special = !subtype_of(node).empty() && subtype_of(node) != "DRAM";
  return std::tuple(special, hwloc_bitmap_weight(node->cpuset), node->os_index);
}

}  // namespace

IdSet to_id_set(hwloc_const_bitmap_t bitmap) {
  IdSet set;
  if (bitmap == nullptr) return set;
  // The bitmap may be infinite.
  for (int id = hwloc_bitmap_first(bitmap); id >= 0 && id <= IdSet::max_id;
       id = hwloc_bitmap_next(bitmap, id)) {
    set.insert(id);
  }
  return set;
}

std::shared_ptr<hwloc_bitmap_s> to_hwloc_bitmap(const IdSet& set) {
  std::shared_ptr<hwloc_bitmap_s> bitmap(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  if (!bitmap) throw std::bad_alloc();
  for (const int id : set.ids()) hwloc_bitmap_set(bitmap.get(), id);
  return bitmap;
}

std::vector<hwloc_obj_t> objects_of_type(hwloc_topology_t tree, hwloc_obj_type_t type) {
  std::vector<hwloc_obj_t> objects;
  for (hwloc_obj_t object = nullptr;
       (object = hwloc_get_next_obj_by_type(tree, type, object)) != nullptr;) {
    objects.push_back(object);
  }
  return objects;
}

void read_processors(hwloc_topology_t tree, Topology& topology) {
  hwloc_obj_t previous_core = nullptr;
  for (auto* thread : objects_of_type(tree, HWLOC_OBJ_PU)) {
    auto* core = hwloc_get_ancestor_obj_by_type(tree, HWLOC_OBJ_CORE, thread);
    if (core == nullptr || core != previous_core) topology.cores.emplace_back();
    previous_core = core;
    topology.cores.back().insert(static_cast<int>(thread->os_index));
    topology.cpus.insert(static_cast<int>(thread->os_index));
  }
  topology.allowed_cpus = topology.cpus & to_id_set(hwloc_topology_get_allowed_cpuset(tree));
  topology.sockets = cpus_of_each(tree, HWLOC_OBJ_PACKAGE, topology.cpus);
  topology.l3_caches = cpus_of_each(tree, HWLOC_OBJ_L3CACHE, topology.cpus);
  if (topology.sockets.empty()) topology.sockets = {topology.cpus};
}

void read_memory(hwloc_topology_t tree, Topology& topology) {
  auto objects = objects_of_type(tree, HWLOC_OBJ_NUMANODE);
  std::ranges::sort(objects, {}, dram_first_order);

  std::map<hwloc_obj_t, std::map<int, int>> distances;
  for_each_distance(tree, "NUMALatency", [&](hwloc_obj_t from, hwloc_obj_t to, auto value) {
    distances[from][static_cast<int>(to->os_index)] = static_cast<int>(value);
  });

  CpuSet without_node = topology.cpus;
  NodeSet ids;
  for (auto* object : objects) {
    NumaNode& node = topology.numa_nodes.emplace_back();
    node.id = static_cast<int>(object->os_index);
    node.bytes = object->attr->numanode.local_memory;
    node.distances = distances[object];
    if (subtype_of(object) != "GPUMemory") node.cpus = to_id_set(object->cpuset) & without_node;
    without_node -= node.cpus;
    ids.insert(node.id);
  }
  std::ranges::sort(topology.numa_nodes, {}, &NumaNode::id);
  topology.allowed_nodes = ids & to_id_set(hwloc_topology_get_allowed_nodeset(tree));
}

}  // namespace rankbind
