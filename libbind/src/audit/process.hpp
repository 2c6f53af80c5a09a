#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "binding/observe.hpp"
#include "job/launchers.hpp"

namespace rankbind {

struct Thread {
  pid_t id = 0;
  CpuSet cpus;
  /// Whether it was running, or waiting for a CPU, nearly every time that we looked.
  bool busy = false;
};

/// How many descriptors a process has on each GPU.
struct GpuFiles {
  /// By the N of /dev/nvidiaN.
  std::map<int, int> nvidia;
  /// Render nodes, by their device's address.
  std::map<PciAddress, int> render;
  /// Whether it has /dev/kfd open, as ROCm programs do.
  bool rocm = false;

  [[nodiscard]] bool empty() const { return nvidia.empty() && render.empty(); }
};

/// What /proc tells of another process.
struct Exterior {
  pid_t pid = 0;
  pid_t parent = 0;
  std::string name;
  /// The main thread first.
  std::vector<Thread> threads;
  /// The busy threads of the processes that it started, such as data loaders.
  std::vector<Thread> helpers;
  /// Its anonymous memory on each NUMA node.
  std::map<int, std::uint64_t> bytes_on_node;
  GpuFiles gpu_files;
  /// Its cpuset and network namespace need not be ours. Empty if unknown.
  CpuSet allowed_cpus;
  NodeSet allowed_nodes;
  std::vector<std::string> interfaces;
  /// Why it could not be inspected, if it could not.
  std::string obstacle;
};

/// A process to audit.
struct Process {
  /// For another process, `cpus` is the union of all its threads'.
  Observation seen;
  std::optional<Membership> member;
  /// Absent if the process is this one.
  std::optional<Exterior> exterior;
};

}  // namespace rankbind
