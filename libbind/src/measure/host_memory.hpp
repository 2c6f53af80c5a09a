#pragma once

#include <chrono>
#include <span>

#include "measure/bench.hpp"

namespace rankbind {

using Seconds = std::chrono::duration<double>;

/// How often each quantity is measured.
inline constexpr int bench_rounds = 5;

/// Memory that is meant to be on one NUMA node.
class NodeBuffer {
 public:
  /// `cpus` touch it first. Without a memory policy, they decide where it lies.
  NodeBuffer(std::size_t bytes, int node, const CpuSet& cpus);
  NodeBuffer(const NodeBuffer&) = delete;
  NodeBuffer& operator=(const NodeBuffer&) = delete;
  ~NodeBuffer();

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  /// The part of its pages that the kernel has on that node. Nothing if it will not say.
  [[nodiscard]] std::optional<double> part_on_node() const;
  [[nodiscard]] bool has_policy() const { return has_policy_; }

  /// STREAM's triad in GB/s, counted as STREAM does, with a thread on each of `cpus`.
  [[nodiscard]] Reading bandwidth(const CpuSet& cpus, Seconds time) const;
  /// The ns that a load takes, where each gives the address of the next, for each of `cpus`.
  [[nodiscard]] std::vector<Reading> latencies(const std::vector<int>& cpus, Seconds time) const;

 private:
  std::span<std::byte> bytes_;
  int node_;
  bool has_policy_ = false;
};

}  // namespace rankbind
