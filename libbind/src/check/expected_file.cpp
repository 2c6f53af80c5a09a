#include "check/expected_file.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "check/compare.hpp"

namespace rankbind {

const RankPlan& choose_entry(const ExpectedFile& file, const Observation& seen,
                             std::optional<int> gpu_id) {
  const auto& [is_plan, entries] = file;
  const auto& member = seen.member;
  const auto is_own_rank = [&](const RankPlan& entry) {
    return file.is_plan && member && entry.local_rank == member->local_rank;
  };
  if (!gpu_id && member && is_plan) {
    const auto own = std::ranges::find_if(entries, is_own_rank);
    if (own == entries.end()) reject("the saved plan has no local rank {}", member->local_rank);
    return *own;
  }
  // A process that is no rank, and has no mask, could mean to use any of several GPUs.
  const GpuUse use = find_gpu_use(seen);
  const bool masked = !visible_gpus(seen.topology, seen.environment).masks.empty();
  const bool by_use = !gpu_id && !use.gpus.empty() && (use.certain || member || masked);
  if (!gpu_id && seen.topology.gpus.empty()) {
    // Where discovery finds no GPU, the mask's first index is all there is to go by.
    const auto mask = value_of(seen.environment, traits(seen.topology.vendor).mask.variable);
    gpu_id = parse_integer(mask.substr(0, mask.find(',')));
  }
  if (entries.size() == 1 && !gpu_id && (!by_use || is_plan)) return entries[0];
  if (!gpu_id && !by_use) reject("nothing says which entry of the file is meant; give --gpu-id");

  const int id = by_use ? use.gpus[0].gpu->id : *gpu_id;
  std::vector<const RankPlan*> matches;
  for (const RankPlan& entry : entries) {
    if (by_use ? saved_gpu_ids(entry, seen.topology).contains(id)
               : std::ranges::count(entry.gpus, id, &PlannedGpu::id) > 0) {
      matches.push_back(&entry);
    }
  }
  if (matches.empty()) reject("the file has no entry for GPU {}", id);
  // A plan may put several ranks on one GPU.
  return **std::ranges::max_element(matches, {}, [&](const RankPlan* entry) {
    return std::pair(is_own_rank(*entry), entry->cpus == seen.cpus);
  });
}

}  // namespace rankbind
