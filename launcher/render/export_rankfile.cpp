#include "base/errors.hpp"
#include "base/lists.hpp"
#include "plan/cpu_layout.hpp"
#include "render/export.hpp"

namespace rankbind {

Exported export_rankfile(const Topology& topology, const Plan& plan, const std::string& host) {
  const RankPlan& first = plan.ranks[0];
  if (first.cpus.empty()) reject("a rankfile binds only CPUs, and --bind-to leaves them out");

  // Open MPI counts the cores that the cpuset allows, in hwloc's order.
  const auto cores = CpuLayout(topology).units(topology.allowed_cpus, Granularity::core);
  Exported file;
  bool parts_of_cores = false;
  for (const RankPlan& rank : plan.ranks) {
    Words slots;
    for (int place = 0; place < length(cores); ++place) {
      if (!cores[place].cpus.intersects(rank.cpus)) continue;
      slots.push_back(std::to_string(place));
      parts_of_cores |= !rank.cpus.includes(cores[place].cpus);
    }
    file.text += fmt::format("rank {}={} slot={}\n", rank.local_rank, host, join(slots));
  }
  if (parts_of_cores) file.omissions.emplace_back("the choice of hardware threads within a core");
  if (!first.gpus.empty()) file.omissions.emplace_back("the GPUs");
  if (!first.numa_nodes.empty()) file.omissions.emplace_back("the memory policy");
  if (!first.nics.empty()) file.omissions.emplace_back("the NICs");
  return file;
}

}  // namespace rankbind
