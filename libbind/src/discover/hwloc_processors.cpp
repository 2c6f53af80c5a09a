#include <algorithm>
#include <span>
#include <tuple>

#include "base/text.hpp"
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

struct CoreKind {
  CpuSet cpus;
  /// The maker's name for the design, and a measure of its speed. Either may be missing.
  std::string design;
  int speed = 0;

  /// hwloc also tells apart equal cores whose top clocks differ a little, as Grace's do.
  [[nodiscard]] bool is_like(const CoreKind& other) const {
    if (!design.empty() || !other.design.empty()) return design == other.design;
    return speed > 0 && std::abs(speed - other.speed) < speed / 8;
  }
};

std::vector<CpuSet> read_core_kinds([[maybe_unused]] hwloc_topology_t tree, const CpuSet& all) {
  std::vector<CoreKind> kinds;
#if HWLOC_API_VERSION >= 0x00020400
  for (int index = hwloc_cpukinds_get_nr(tree, 0) - 1; index >= 0; --index) {
    const std::shared_ptr<hwloc_bitmap_s> cpus(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    unsigned count = 0;
    hwloc_info_s* infos = nullptr;
    if (hwloc_cpukinds_get_info(tree, index, cpus.get(), nullptr, &count, &infos, 0) != 0) continue;
    CoreKind kind{to_id_set(cpus.get()) & all};
    for (const auto& [text, value] : std::span(infos, count)) {
      const std::string_view name = text;
      if (name == "CoreType" || name == "CPUPart") kind.design = value;
      if (name == "LinuxCapacity" || (name == "FrequencyMaxMHz" && kind.speed == 0)) {
        kind.speed = parse_integer<std::uint16_t>(value).value_or(0);
      }
    }
    const auto like = std::ranges::find_if(kinds, [&](auto& one) { return one.is_like(kind); });
    if (like != kinds.end()) {
      like->cpus |= kind.cpus;
    } else if (!kind.cpus.empty()) {
      kinds.push_back(std::move(kind));
    }
  }
#endif
  std::vector<CpuSet> sets;
  if (kinds.size() < 2) return sets;
  for (CoreKind& kind : kinds) sets.push_back(kind.cpus & all);
  return sets;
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
  topology.core_kinds = read_core_kinds(tree, topology.cpus);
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
