#pragma once

#include "base/text.hpp"
#include "rankbind/plan.hpp"

// What near and far cost on this node.
namespace rankbind {

/// One quantity, measured several times.
struct Reading {
  double median = 0;
  double low = 0;
  double high = 0;

  static Reading of(std::vector<double> samples);
};

/// From one NUMA node's cores to one node's memory.
struct MemoryCell {
  int cpu_node = 0;
  int memory_node = 0;
  int threads = 0;
  /// In GB/s, and in ns.
  Reading bandwidth, latency;
  /// A rank on those cores would have that memory.
  bool planned = false;
};

/// Between one node's pinned memory and one GPU, in GB/s.
struct CopyCell {
  int gpu = 0;
  int memory_node = 0;
  Reading to_device, from_device;
  bool planned = false;
};

struct BenchResult {
  std::vector<MemoryCell> memory;
  std::vector<CopyCell> copies;
  /// The nodes for which the kernel confirmed that the pages were there.
  NodeSet confirmed_nodes;
  std::uint64_t buffer_bytes = 0;
  /// What was left out, and why.
  Words notes;
  Words warnings;
  /// What a wrong binding would cost.
  Words verdict;
};

/// Measures with the plan's pool of CPUs, and the GPUs that its ranks have. It takes some seconds.
BenchResult run_bench(const Topology& topology, const Plan& plan);

/// Adds the verdict, and a warning wherever a far cell beats a near one. Pure.
void judge(BenchResult& result, const Topology& topology);

}  // namespace rankbind
