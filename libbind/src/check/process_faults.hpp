#pragma once

#include "check/compare.hpp"
#include "check/record.hpp"
#include "model/observation.hpp"

// The faults of one process that lie beyond its four checks. Pure.
namespace rankbind {

struct CheckedProcess {
  /// The node, as the process may use it.
  const Topology& topology;
  const Process& process;
  const RankGpus& gpus;
  /// The plan that rankbind gave it, if any.
  const std::optional<RankPlan>& plan;
  /// The GPUs that it works with, by its open files.
  const IdSet& open_gpus;
};

/// The allowed CPUs near its GPUs; without a GPU, all of them.
CpuSet usable_near_cpus(const CheckedProcess& checked);

std::vector<Finding> find_process_faults(const CheckedProcess& checked);

/// Adds what only the outside shows: threads that were left behind, and where the pages are.
void check_threads_and_pages(Report& report, const CheckedProcess& checked,
                             const NodeSet& expected_nodes);

}  // namespace rankbind
