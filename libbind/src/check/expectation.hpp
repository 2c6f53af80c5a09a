#pragma once

#include "check/report.hpp"

namespace rankbind {

/// How closely a process must agree with what is expected.
enum class Match {
  within,  ///< It has some of the CPUs, nodes or NICs, and no others.
  same,    ///< It has all of them and no others, however its policy and variables say so.
  exact,   ///< Its policy and variables are the expected ones, too.
};

template <typename Resource>
struct Expected {
  Resource value;
  /// The verdict in place of a pass, where agreeing proves nothing. With it and an empty value,
  /// nothing is compared.
  std::optional<Check> caveat;
};

struct ExpectedGpus {
  std::vector<PlannedGpu> listed;
  /// Their ids on this node, if it has them. Without any, the process may use whichever it sees.
  IdSet ids;
  /// The value of each mask variable that matters, or nothing where it must not be set.
  std::vector<std::pair<std::string, std::optional<std::string>>> masks;
  std::optional<int> device;
};

struct Expectation {
  /// It chooses the advice, and has no part in the verdict.
  Reference against = Reference::topology;
  Match match = Match::within;
  Expected<ExpectedGpus> gpu;
  Expected<CpuSet> cpu;
  Expected<NumaPolicy> memory;
  /// Entries of UCX_NET_DEVICES. One without a port stands for any port.
  Expected<Words> network;
};

/// A process that rankbind bound has exactly what was planned.
Expectation expect_plan(const RankPlan& plan, const Observation& seen);

/// Any other is near the GPUs that it uses, or those that are `named`.
Expectation expect_nearness(const Observation& seen, const IdSet& named = {});

/// What one entry of a file lists. Whatever is empty is not compared.
Expectation expect_saved(const RankPlan& entry, const Observation& seen);

/// The same for rrun's ExpectedBinding.
Expectation expect_sets(const CpuSet& cpus, const NodeSet& nodes, const Words& devices);

/// This node's ids for a file's GPUs. Empty if it lacks one.
IdSet saved_gpu_ids(const RankPlan& entry, const Topology& topology);

}  // namespace rankbind
