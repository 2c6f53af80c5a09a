#include <algorithm>

#include "base/lists.hpp"
#include "model/queries.hpp"
#include "plan/gpu_mask.hpp"
#include "render/export.hpp"

namespace rankbind {
namespace {

std::string hex_mask(const IdSet& set) {
  const auto ids = set.ids();
  std::vector<int> digits(ids.empty() ? 1 : ids.back() / 4 + 1);
  for (const int id : ids) digits[digits.size() - 1 - id / 4] |= 1 << id % 4;
  std::string text = "0x";
  for (const int digit : digits) text += "0123456789abcdef"[digit];
  return text;
}

template <typename SetOf>
std::string masks(const Plan& plan, SetOf set_of) {
  Words list;
  for (const RankPlan& rank : plan.ranks) list.push_back(hex_mask(std::invoke(set_of, rank)));
  return join(list);
}

void add_memory(const Plan& plan, Words& options, Words& omissions) {
  const MemoryPolicy policy = plan.ranks[0].memory;
  const auto most =
      std::ranges::max(plan.ranks, {}, [](auto& rank) { return rank.numa_nodes.size(); });
  if (most.numa_nodes.empty()) return;
  if (policy == MemoryPolicy::interleave ||
      (policy == MemoryPolicy::preferred && most.numa_nodes.size() > 1)) {
    omissions.emplace_back(
        "the memory policy, as srun neither interleaves nor prefers several nodes");
    return;
  }
  options.push_back(fmt::format("--mem-bind={}mask_mem:{}",
                                policy == MemoryPolicy::preferred ? "prefer," : "",
                                masks(plan, &RankPlan::numa_nodes)));
}

void add_gpus(const Topology& topology, const Plan& plan, Words& options, Words& omissions) {
  // With all of the node's GPUs, Slurm's numbers are the same with and without a device cgroup.
  options.push_back(fmt::format("--gpus-per-node={}", topology.gpus.size()));
  const RankPlan& first = plan.ranks[0];
  if (visible_gpus(topology, first.env).devices.size() > first.gpus.size()) {
    omissions.emplace_back("the GPU masks, as srun binds only as --visible own does");
    return;
  }
  if (plan.ranks.size() == 1 && topology.gpus.size() > first.gpus.size()) {
    omissions.emplace_back("the GPU mask in a step of one task, where srun ignores --gpu-bind");
  }
  const auto device_files = [&](const RankPlan& rank) {
    IdSet numbers;
    for (const auto& gpu : rank.gpus) {
      numbers.insert(find_gpu(topology, gpu.id)->minor.value_or(gpu.id));
    }
    return numbers;
  };
  options.push_back("--gpu-bind=mask_gpu:" + masks(plan, device_files));
}

}  // namespace

Exported export_slurm(const Topology& topology, const Plan& plan) {
  const RankPlan& first = plan.ranks[0];
  // srun honours masks only in a step that has the whole node.
  Words options{fmt::format("--ntasks-per-node={}", plan.ranks.size()), "--whole"};
  Words omissions;
  if (length(plan.ranks) > length(topology.cores)) options.emplace_back("--overcommit");
  options.push_back(first.cpus.empty() ? "--cpu-bind=none"
                                       : "--cpu-bind=mask_cpu:" + masks(plan, &RankPlan::cpus));
  add_memory(plan, options, omissions);
  if (!first.gpus.empty()) add_gpus(topology, plan, options, omissions);
  if (!first.nics.empty()) omissions.emplace_back("the NICs");
  return {join(options, " ") + '\n', omissions};
}

}  // namespace rankbind
