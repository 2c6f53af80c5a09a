#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "check/compare.hpp"
#include "model/observation.hpp"

// Checks against a file: a saved plan, or the JSON of rrun's topology_discovery. Pure.
namespace rankbind {

/// One rank of a plan, or one GPU of rrun's. Whatever is empty is not compared.
struct Expectation {
  struct NamedGpu {
    int id = 0;
    std::optional<PciAddress> pci;
  };

  /// Only in a plan.
  std::optional<int> local_rank;
  Environment masks;
  std::optional<int> device;

  std::vector<NamedGpu> gpus;
  CpuSet cpus;
  NodeSet nodes;
  std::vector<std::string> nics;
};

using Expectations = std::vector<Expectation>;

/// Throws InputError, beginning with `what`, if the text is neither kind of file.
Expectations parse_expectations(std::string_view text, std::string_view what);

/// The entry that is meant for a process: that of `gpu_id`, of its local rank, or of the GPU that
/// it uses. Throws InputError if there is none, or nothing says which.
const Expectation& choose_expectation(const Expectations& entries, const Topology& topology,
                                      const Process& process, const GpuUse& use,
                                      std::optional<int> gpu_id);

/// This node's ids for the entry's GPUs. Empty if it lacks one.
IdSet gpus_here(const Expectation& expected, const Topology& topology);

/// `use` is the process's use of those GPUs.
Report validate(const Expectation& expected, const Topology& topology, const Process& process,
                const GpuUse& use);

}  // namespace rankbind
