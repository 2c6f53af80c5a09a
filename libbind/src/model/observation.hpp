#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "model/launchers.hpp"
#include "process/observe.hpp"

namespace rankbind {

struct Thread {
  pid_t id = 0;
  CpuSet cpus;
  /// Whether it was running, or waiting for a CPU, nearly every time that we looked.
  bool busy = false;
};

/// A GPU's device file: the N of /dev/nvidiaN, or the address of a render node's device.
using GpuFile = std::variant<int, PciAddress>;

/// What /proc tells of another process.
struct ThreadsAndPages {
  pid_t pid = 0;
  pid_t parent = 0;
  std::string name;
  /// The main thread first.
  std::vector<Thread> threads;
  /// The busy threads of the processes that it started, such as data loaders.
  std::vector<Thread> helpers;
  /// Its anonymous memory on each NUMA node.
  std::map<int, std::uint64_t> bytes_on_node;
  /// The files of the GPUs that it works with.
  std::set<GpuFile> gpu_files;
  /// Whether it has a compute driver open. Every desktop program has a render node open.
  bool computes = false;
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
  std::optional<ThreadsAndPages> inspected;
};

using MembershipFinder = std::function<std::optional<Membership>(const Environment&)>;

/// The job that a process is a rank of. A rankbind that wraps another launcher's rank, and stays to
/// supervise it, starts no job of its own.
std::optional<Membership> effective_membership(Environment environment,
                                               const MembershipFinder& find);

}  // namespace rankbind
