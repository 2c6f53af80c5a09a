#pragma once

#include <optional>

#include "check/report.hpp"
#include "model/launchers.hpp"
#include "model/observation.hpp"
#include "plan/gpu_choice.hpp"

// Validation is pure: it compares values, and asks the system nothing.
namespace rankbind {

/// Does a process that rankbind bound still have exactly what was planned?
Report validate(const RankPlan& plan, const Observation& seen);

/// What is known of a process's GPUs besides its mask, by their ids.
struct GpuClues {
  /// The ones that it is meant to use.
  IdSet named;
  /// The ones that it works with, by its open files.
  IdSet open;
};

struct GpuUse {
  Check check;
  /// The GPUs to be near. Empty if the process has none.
  RankGpus gpus;
  /// The ordinal by which the process selects the first of them.
  int ordinal = 0;
  /// False if the team is only the usual choice among several GPUs.
  bool certain = false;
};

/// The GPUs that the process is likely to use. Throws InputError if a named one is missing.
GpuUse find_gpu_use(const Topology& topology, const Observation& seen,
                    const std::optional<Membership>& member, const GpuClues& clues = {});

/// Is any other process near the GPUs that it uses?
Report validate(const Topology& topology, const Observation& seen,
                const std::optional<Membership>& member, const GpuUse& use);

/// Does UCX_NET_DEVICES name the NICs nearest to the team, or without one, to the process?
Check check_nearest_nics(const Topology& topology, const RankGpus& gpus, const Observation& seen);

/// The failure, if UCX_NET_DEVICES names a device that is missing or down, or names none.
std::optional<Check> find_ucx_fault(const Topology& topology, const RankGpus& gpus,
                                    const Observation& seen);

/// Where a process's new pages come from.
struct MemorySource {
  NodeSet nodes;
  /// "preferred 3", or "first touch on 3".
  std::string text;
};

/// `seen.policy` must be known.
MemorySource memory_source(const Topology& topology, const Observation& seen);

/// The verdict, if the firmware does not say where the team's GPUs are, and it would matter.
std::optional<Check> unknown_locality(const Topology& topology, const RankGpus& gpus);

/// "3 (0000:c1:00.0)".
std::string gpu_label(int id, const PciAddress& pci);

}  // namespace rankbind
