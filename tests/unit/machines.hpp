#pragma once

#include <gmock/gmock.h>

#include <ostream>

#include "base/format.hpp"
#include "rankbind/error.hpp"
#include "rankbind/plan.hpp"

namespace rankbind {

inline void PrintTo(const IdSet& set, std::ostream* out) { *out << '{' << set.str() << '}'; }

/// A regular machine. As on x86, the second thread of core c is CPU c + the number of cores.
struct Shape {
  int sockets = 2;
  int nodes_per_socket = 2;
  int caches_per_node = 1;
  int cores_per_cache = 4;
  int threads = 1;
};

inline Topology make_machine(const Shape& shape) {
  Topology machine;
  const int per_node = shape.caches_per_node * shape.cores_per_cache;
  const int per_socket = shape.nodes_per_socket * per_node;
  const int cores = shape.sockets * per_socket;
  for (int core = 0; core < cores; ++core) {
    if (core % per_socket == 0) machine.sockets.emplace_back();
    if (core % per_node == 0) machine.numa_nodes.push_back({core / per_node});
    if (core % shape.cores_per_cache == 0) machine.l3_caches.emplace_back();
    CpuSet& cpus = machine.cores.emplace_back();
    for (int thread = 0; thread < shape.threads; ++thread) cpus.insert(core + thread * cores);
    for (CpuSet* set : {&machine.cpus, &machine.allowed_cpus, &machine.sockets.back(),
                        &machine.numa_nodes.back().cpus, &machine.l3_caches.back()}) {
      *set |= cpus;
    }
    machine.allowed_nodes.insert(core / per_node);
  }
  return machine;
}

inline Gpu& add_gpu(Topology& machine, Locality locality) {
  const int id = static_cast<int>(machine.gpus.size());
  Gpu& gpu = machine.gpus.emplace_back();
  gpu.mask_index = gpu.id = id;
  gpu.pci.bus = static_cast<std::uint8_t>(0x10 + id);
  gpu.locality = std::move(locality);
  return gpu;
}

inline Nic& add_nic(Topology& machine, Locality locality) {
  Nic& nic = machine.nics.emplace_back();
  nic.name = fmt::format("mlx5_{}", machine.nics.size() - 1);
  nic.active_ports = {1};
  nic.locality = std::move(locality);
  return nic;
}

/// Four NUMA nodes of four cores. GPU 0 is on node 3, GPUs 1 and 2 on node 1, and GPU 3 on node 0.
/// Nodes 1 and 3 have a NIC.
inline Topology four_gpus(Vendor vendor = Vendor::nvidia, bool with_uuids = false) {
  Topology machine = make_machine({});
  machine.vendor = vendor;
  for (const int node : {3, 1, 1, 0}) {
    Gpu& gpu = add_gpu(machine, {machine.numa_nodes[node].cpus, {node}});
    if (with_uuids) gpu.uuid = fmt::format("GPU-ab{}0000000000cdef", gpu.id).substr(0, 20);
  }
  for (const int node : {1, 3}) add_nic(machine, {machine.numa_nodes[node].cpus, {node}});
  return machine;
}

inline std::vector<std::string> cpus_of(const Plan& plan) {
  std::vector<std::string> lists;
  lists.reserve(plan.ranks.size());
  for (const auto& rank : plan.ranks) lists.push_back(rank.cpus.str());
  return lists;
}

inline auto Rejects(const std::string& words) {
  return testing::ThrowsMessage<InputError>(testing::HasSubstr(words));
}

}  // namespace rankbind
