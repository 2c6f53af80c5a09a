#pragma once

#include "check/compare.hpp"
#include "check/record.hpp"
#include "model/observation.hpp"

// The faults of one process that lie beyond its four checks. Pure.
namespace rankbind {

struct Subject {
  /// The node, as the process may use it.
  const Topology& topology;
  const Process& process;
  const Team& team;
  /// The plan that rankbind gave it, if any.
  const std::optional<RankPlan>& plan;
  /// The GPUs that it works with, by its open files.
  const IdSet& open_gpus;
};

/// The allowed CPUs near its GPUs; without a GPU, all of them.
CpuSet room_of(const Subject& subject);

std::vector<Finding> find_symptoms(const Subject& subject);

/// Adds what only the outside shows: threads that were left behind, and where the pages are.
void weigh_exterior(Report& report, const Subject& subject, const NodeSet& expected_nodes);

}  // namespace rankbind
