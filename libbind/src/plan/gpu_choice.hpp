#pragma once

#include <vector>

#include "plan/gpu_mask.hpp"
#include "rankbind/plan.hpp"

namespace rankbind {

/// The GPUs of one rank.
using Team = std::vector<Device>;

/// The visible devices that `--gpus` names, in its order; all of them if it is empty.
/// Throws InputError for one that does not exist, is not visible or is named twice.
std::vector<Device> choose_gpus(const Topology& topology, const VisibleGpus& visible,
                                const std::vector<std::string>& names);

/// Groups devices by `size`: in the given order, or else with the best-connected together.
/// Devices that fill no group are left out.
std::vector<Team> form_teams(const Topology& topology, std::vector<Device> devices, int size,
                             bool keep_order);

/// Which of `teams` teams the `rank`-th of `ranks` ranks gets.
int team_of_rank(int rank, int ranks, int teams, Mapping mapping);

/// The CPUs near any GPU of the team.
CpuSet near_cpus(const Team& team);

/// "GPU 3", or "GPUs 0-1".
std::string describe(const Team& team);

}  // namespace rankbind
