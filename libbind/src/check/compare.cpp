
#include <set>

#include "base/environment.hpp"
#include "base/format.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "check/advice.hpp"
#include "check/compare.hpp"
#include "plan/gpu_mask.hpp"
#include "plan/rank_environment.hpp"

namespace rankbind {
namespace {

constexpr const char* launch_last = "put rankbind last, directly before the program";

Check not_asked_for() { return {Status::skipped, "", "", "--bind-to leaves it out", ""}; }

std::set<std::string_view> as_set(std::string_view list) {
  const auto entries = split(list, ',');
  return {entries.begin(), entries.end()};
}

Check check_gpu(const RankPlan& plan, const Environment& environment) {
  if (plan.gpus.empty()) return {Status::unavailable, "", "", "the job has no GPU", ""};
  std::vector<std::string> names;
  for (const auto& gpu : plan.gpus) names.push_back(gpu_label(gpu.id, gpu.pci));

  for (const auto& name : mask_variables()) {
    const auto planned = lookup(plan.env, name);
    const auto actual = lookup(environment, name);
    if (planned == actual || (!planned && !contains(plan.unset, name))) continue;
    const auto setting = [&](const std::optional<std::string>& value) {
      return value ? fmt::format("{}={}", name, *value) : name + " unset";
    };
    return {Status::fail, setting(planned), setting(actual),
            "a script changed the GPU mask after rankbind set it",
            fmt::format("do not set {}; choose GPUs with 'rankbind --gpus'", name)};
  }
  return {Status::pass, join(names, ", "), join(names, ", "), "", ""};
}

Check check_cpu(const RankPlan& plan, const Observation& seen) {
  if (!plan.bind_to.cpu) return not_asked_for();
  if (seen.cpus == plan.cpus) return {Status::pass, plan.cpus.str(), seen.cpus.str(), "", ""};
  const Check failure{Status::fail, plan.cpus.str(), seen.cpus.str(),
                      "taskset, numactl, another launcher or a changed cpuset moved the process "
                      "after rankbind bound it",
                      launch_last};
  return plan.cpus.includes(seen.cpus) ? blame_openmp(failure, seen.environment).value_or(failure)
                                       : failure;
}

Check check_memory(const RankPlan& plan, const Observation& seen) {
  if (!plan.bind_to.memory) return not_asked_for();
  if (plan.numa_nodes.empty()) {
    return {Status::unavailable, "", "", "the job may use no node of ordinary memory", ""};
  }
  const auto expected = policy_of(plan);
  if (!seen.policy || !seen.can_set_policy) return memory_forbidden(expected.str());
  if (seen.policy == expected) return {Status::pass, expected.str(), expected.str(), "", ""};
  if (plan.memory == MemoryPolicy::preferred && plan.numa_nodes.size() > 1 &&
      !seen.can_prefer_several) {
    return {Status::unavailable, expected.str(), seen.policy->str(),
            "Linux before 5.15 cannot prefer several nodes",
            "use --memory strict or interleave, or start a rank for each NUMA node"};
  }
  return {Status::fail, expected.str(), seen.policy->str(),
          "numactl or the program changed the memory policy after rankbind set it", launch_last};
}

Check check_network(const RankPlan& plan, const Environment& environment) {
  if (!plan.bind_to.network) return not_asked_for();
  if (plan.nics.empty()) {
    return {Status::unavailable, "", "", "the node has no RDMA or Slingshot NIC that is up", ""};
  }
  const auto planned = lookup(plan.env, ucx_variable);
  const auto actual = value_of(environment, ucx_variable);
  if (!planned) {
    return {Status::skipped, join(plan.nics), actual, "UCX_NET_DEVICES was already set", ""};
  }
  if (as_set(*planned) == as_set(actual)) return {Status::pass, *planned, actual, "", ""};
  return {Status::fail, *planned, actual, "a script changed UCX_NET_DEVICES after rankbind set it",
          "do not set it; choose NICs with 'rankbind --nics'"};
}

}  // namespace

Report validate(const RankPlan& plan, const Observation& seen) {
  return {plan.rank,
          true,
          check_gpu(plan, seen.environment),
          check_cpu(plan, seen),
          check_memory(plan, seen),
          check_network(plan, seen.environment)};
}

}  // namespace rankbind
