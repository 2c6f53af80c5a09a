#include "rankbind/bind.hpp"

#include "api/this_process.hpp"
#include "binding/process.hpp"
#include "job/own_share.hpp"
#include "plan/rank_environment.hpp"
#include "support/environment.hpp"
#include "support/errors.hpp"

namespace rankbind {
namespace {

/// Holds the value that `bind` gave UCX_NET_DEVICES, so that a later call, here or in a child,
/// does not take that value for the user's.
constexpr const char* own_ucx_variable = "RANKBIND_UCX_NET_DEVICES";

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
  const auto current = lookup(users_own(environment), ucx_variable).value_or("");
  if (current.empty() || current == lookup(environment, own_ucx_variable)) {
    rank.env[own_ucx_variable] = *ours;
    return;
  }
  rank.env.clear();
  rank.warnings.push_back(fmt::format("{} is already set and is kept; the nearest devices are {}",
                                      ucx_variable, *ours));
}

RankPlan own_share(Request request, const std::optional<Membership>& member) {
  // A process on its own is its own launcher.
  const Membership alone{.launcher = "rankbind",
                         .size = 1,
                         .local_size = 1,
                         .starter = Ancestor{.cpus = initial_cpus()}};
  const Membership& place = member ? *member : alone;
  request.environment = current_environment();
  auto [rank, warnings] = plan_own_share(discover(), std::move(request), place, initial_cpus());
  rank.warnings.insert(rank.warnings.begin(), warnings.begin(), warnings.end());
  rank.env.emplace(launcher_pid_variable, std::to_string(place.starter ? place.starter->pid : 0));
  return rank;
}

bool placed_by_rankbind(const std::optional<Membership>& member) {
  return member && member->kind == LauncherKind::rankbind;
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
  bind_process(rank, options.verify);
  return rank;
}

RankPlan bind_rank(const BindOptions& options) {
  const Environment environment = current_environment();
  const auto member = own_membership(environment);
  RankPlan rank =
      placed_by_rankbind(member)
          ? inherited_plan(environment)
          : own_share({.bind_to = {options.cpu, options.memory, options.network}}, member);
  leave_out(rank, options);
  bind_process(rank, options.verify);
  return rank;
}

RankPlan bind_rank(const Request& request) {
  const auto member = own_membership(current_environment());
  if (placed_by_rankbind(member)) reject("rankbind has already placed this process");
  RankPlan rank = own_share(request, member);
  bind_process(rank, true);
  return rank;
}

}  // namespace rankbind
