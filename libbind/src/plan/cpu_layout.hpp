#pragma once

#include <array>

#include "rankbind/topology.hpp"

namespace rankbind {

enum class Granularity { core, thread };

/// A core or a hardware thread, to be handed out whole.
struct CpuUnit {
  enum Level { socket, numa_node, l3_cache, core, levels };

  CpuSet cpus;
  /// At each level, the place in the topology's list of the domain that holds it.
  std::array<int, levels> domain{};
  /// Its place in the topology's kinds of core, where the fastest is 0.
  int kind = 0;
};

/// Where each CPU lies in the machine, and how to cut a set of them at socket, NUMA and L3
/// boundaries. CPUs that the topology lacks are passed over.
class CpuLayout {
 public:
  explicit CpuLayout(const Topology& topology);

  /// The cores or threads of `cpus`, in the machine's order. A core holds only threads in `cpus`.
  [[nodiscard]] std::vector<CpuUnit> units(const CpuSet& cpus, Granularity granularity) const;

  /// The places, in the topology's list, of the cores that `cpus` touches.
  [[nodiscard]] IdSet cores_of(const CpuSet& cpus) const;

  /// Cuts `cpus` into `parts` shares that differ by at most one core of each kind, and leaves
  /// fewer than `parts` cores idle if that keeps shares within NUMA nodes and L3 caches.
  /// With too few cores it cuts by thread, and with too few threads the shares overlap.
  [[nodiscard]] std::vector<CpuSet> divide(const CpuSet& cpus, int parts) const;

 private:
  std::vector<std::array<int, CpuUnit::levels>> domains_;  // By CPU.
  CpuSet cpus_;
  std::vector<CpuSet> kinds_;
};

}  // namespace rankbind
