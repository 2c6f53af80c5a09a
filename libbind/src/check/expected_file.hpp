#pragma once

#include "check/record.hpp"

#include "model/observation.hpp"

namespace rankbind {

inline constexpr std::size_t largest_expected_file = 64 << 20;

/// The file of --expected: a saved plan, or the JSON of rrun's topology_discovery.
struct ExpectedFile {
  bool is_plan = false;
  /// One for each rank of a plan, or for each GPU of rrun's. A GPU's address is 0 if it has none.
  std::vector<RankPlan> entries;
};

/// Throws InputError, beginning with `what`, if the text is neither kind of file.
ExpectedFile parse_expected_file(std::string_view text, std::string_view what);

/// The ranks of a saved plan, in order, to place a job by. Throws as `parse_expected_file` does.
std::vector<FixedRank> parse_fixed_ranks(std::string_view text, std::string_view what);

/// The entry that is meant for a process: that of `gpu_id`, of its local rank, or of the GPU that
/// it uses. Throws InputError if there is none, or nothing says which.
const RankPlan& choose_entry(const ExpectedFile& file, const Observation& seen,
                             std::optional<int> gpu_id);

/// The findings for a node or job that lacks GPUs or ranks of a saved plan. `ranks` is how many the
/// job has on the node, if that is known.
std::vector<Finding> find_missing_from(const ExpectedFile& file, const Topology& topology,
                                       std::optional<int> ranks);

}  // namespace rankbind
