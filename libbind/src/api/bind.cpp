#include "rankbind/bind.hpp"

#include <algorithm>

#include "api/select_gpu.hpp"
#include "base/environment.hpp"
#include "base/errors.hpp"
#include "plan/rank_environment.hpp"
#include "process/apply.hpp"
#include "process/bind_history.hpp"
#include "process/membership.hpp"
#include "process/own_share.hpp"

namespace rankbind {
namespace {

void leave_out(RankPlan& rank, const BindOptions& options) {
  rank.bind_to = {options.cpu, options.memory, options.network};
  if (!options.cpu) rank.cpus = {};
  if (!options.memory) rank.numa_nodes = {};
  if (!options.network) {
    rank.nics.clear();
    rank.env.erase(std::string(ucx_variable));
  }
}

void respect_users_devices(RankPlan& rank, const Environment& environment) {
  const auto ours = lookup(rank.env, ucx_variable);
  if (!ours) return;
  if (value_of(users_environment(environment), ucx_variable).empty()) {
    rank.env.emplace(own_ucx_variable, *ours);
    return;
  }
  rank.env.clear();
  rank.warnings.push_back(fmt::format("{} is already set and is kept; the nearest devices are {}",
                                      ucx_variable, *ours));
}

RankPlan take_own_share(Request request, const std::optional<Membership>& member, bool verify) {
  // A process on its own is its own launcher.
  const Membership alone{.launcher = {.name = "rankbind"},
                         .size = 1,
                         .local_size = 1,
                         .launcher_process = Ancestor{.cpus = initial_cpus()}};
  const Membership& place = member ? *member : alone;
  const Environment before = request.environment = environment_before_bind_rank();
  const Topology topology = discover();
  if (request.gpus_per_rank == 1) {
    take_gpus_per_task(request, topology, unbound_gpus_per_task(place, before));
  }
  auto [rank, warnings] = plan_own_share(topology, std::move(request), place, initial_cpus());
  rank.warnings.insert(rank.warnings.begin(), warnings.begin(), warnings.end());
  rank.env.emplace(launcher_pid_variable,
                   std::to_string(place.launcher_process ? place.launcher_process->pid : 0));
  bind_process(rank, verify);
  note_bind_rank(before, rank);
  return rank;
}

/// The variables are as the outer rankbind set them, or as the user has since.
RankPlan keep_outer_share(const Environment& environment, const BindOptions& options) {
  RankPlan rank = inherited_plan(environment);
  const auto changed = [&](const std::string& name) {
    return rank.env.contains(name) && lookup(environment, name) != rank.env.at(name);
  };
  if (std::ranges::any_of(mask_variables(), changed)) {
    reject("the GPU mask has changed since rankbind placed this process; call bind() to follow it");
  }
  const Resources had = rank.bind_to;
  if ((options.cpu && !had.cpu) || (options.memory && !had.memory) ||
      (options.network && !had.network)) {
    rank.warnings.emplace_back(
        "the rankbind that placed this process left some resources unbound, and they stay so");
  }
  leave_out(rank, options);
  rank.env.clear();
  rank.unset.clear();
  bind_process(rank, options.verify);
  return rank;
}

bool placed_by_rankbind(const std::optional<Membership>& member) {
  return member && member->started_by(LauncherKind::rankbind);
}

}  // namespace

RankPlan bind(std::optional<int> gpu_id, const BindOptions& options) {
  const Environment environment = current_environment();
  const Topology topology = discover();
  const Gpu& gpu = select_gpu(topology, environment, gpu_id);
  RankPlan rank = everything_near(topology, gpu, environment);
  if (options.cpu && rank.cpus.empty()) {
    throw Error(fmt::format("cannot bind near GPU {}: this process may use none of CPUs {}",
                            physical_index(topology, gpu), gpu.locality.cpus.str()));
  }
  if (options.memory && rank.numa_nodes.empty()) {
    rank.warnings.emplace_back("memory is not bound: this process may not use the GPU's NUMA node");
  }
  leave_out(rank, options);
  respect_users_devices(rank, environment);
  const CpuSet pool = own_pool();
  bind_process(rank, options.verify);
  note_bind(pool);
  return rank;
}

RankPlan bind_rank(const BindOptions& options) {
  const Environment environment = environment_before_bind_rank();
  const auto member = own_membership(environment);
  if (placed_by_rankbind(member)) return keep_outer_share(environment, options);
  return take_own_share({.bind_to = {options.cpu, options.memory, options.network}}, member,
                        options.verify);
}

RankPlan bind_rank(const Request& request) {
  const auto member = own_membership(environment_before_bind_rank());
  if (placed_by_rankbind(member)) reject("an outer rankbind has already placed this process");
  return take_own_share(request, member, true);
}

}  // namespace rankbind
