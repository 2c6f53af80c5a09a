#pragma once

#include <set>
#include <variant>

#include "model/launchers.hpp"

namespace rankbind {

/// A memory policy as the kernel has it.
struct NumaPolicy {
  enum class Mode { local, preferred, strict, interleave, other };

  Mode mode = Mode::local;
  NodeSet nodes;

  /// "preferred 0-1", or "no policy". Where a local one has nodes, "first touch on 0".
  [[nodiscard]] std::string str() const;
  bool operator==(const NumaPolicy&) const = default;
};

NumaPolicy policy_of(const RankPlan& rank);

struct Thread {
  pid_t id = 0;
  CpuSet cpus;
  /// Whether it was running, or waiting for a CPU, nearly every time that we looked.
  bool busy = false;
};

/// A GPU's device file: the N of /dev/nvidiaN, or the address of a render node's device.
using GpuFile = std::variant<int, PciAddress>;

/// What /proc tells of another process.
struct Inspection {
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
  /// The other processes that were counted as part of it.
  std::vector<pid_t> relatives;
  /// Whether it has the threads of a process group of torch.distributed, and so is a rank.
  bool has_process_group = false;
  /// Whether it called our library to bind itself, and the anonymous memory that it had by then.
  bool bound_itself = false;
  std::uint64_t bytes_before_binding = 0;
};

/// What the CUDA driver says of one ordinal.
struct CudaAnswer {
  /// Empty if the ordinal opens no device.
  std::optional<PciAddress> pci;
  /// Why the driver could not be asked, if it could not.
  std::string obstacle;
};

/// A process's binding as the kernel reports it, and the circumstances.
struct Observation {
  /// For another process, the union of all its threads' CPUs.
  CpuSet cpus;
  /// Empty where the system forbids reading it.
  std::optional<NumaPolicy> policy;
  /// Whether the system lets a policy prefer several nodes. Linux does from 5.15.
  bool can_prefer_several = true;
  /// Whether the system lets a process set a policy at all.
  bool can_set_policy = true;
  Environment environment;
  std::optional<Membership> member;
  /// Absent if the process is this one.
  std::optional<Inspection> inspected;
  /// The node, as this process may use it.
  Topology topology;
  /// False for a kernel that was built without NUMA, where there is no memory to bind.
  bool has_numa = true;
  /// False in a sandbox that stores a thread's CPUs, and does not keep it to them.
  bool applies_affinity = true;
};

}  // namespace rankbind
