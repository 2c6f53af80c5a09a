#include "api/bind_rank.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "discover/discover.hpp"
#include "model/request_options.hpp"
#include "model/vendors.hpp"
#include "os/processes.hpp"
#include "plan/plan_json.hpp"
#include "plan/rank_environment.hpp"
#include "process/apply.hpp"
#include "process/bind_history.hpp"
#include "process/membership.hpp"
#include "process/own_share.hpp"
#include "settings/settings.hpp"

namespace rankbind {
namespace {

/// The keywords with which a process placed itself. A spawned child that imports its main module
/// makes the same call again.
constexpr std::string_view options_variable = "RANKBIND_OPTIONS";

std::string options_text(const RankBinding& binding) {
  Words words;
  for (const auto& [key, value] : binding.given) words.push_back(fmt::format("{}={}", key, value));
  return join(words, " ");
}

std::string encode_before(const CpuSet& cpus, const Environment& environment) {
  RankPlan before{.cpus = cpus};
  for (const auto& name : mask_variables()) {
    if (const auto value = lookup(environment, name)) {
      before.env[name] = *value;
    } else {
      before.unset.push_back(name);
    }
  }
  return encode_rank(before);
}

/// A process that takes what it has for all that there is to hand out.
Membership own_launcher(RankBinding::Worker worker, Ancestor process) {
  return {{.name = "rankbind", .kind = LauncherKind::program},
          worker.local_rank,
          worker.local_size,
          worker.local_rank,
          worker.local_size,
          std::move(process)};
}

OwnShare plan_for_rank(const Topology& topology, Request request, const Membership& member) {
  if (request.gpus_per_rank == 1) {
    take_gpus_per_task(request, topology, unbound_gpus_per_task(member, request.environment));
  }
  OwnShare share = plan_own_share(topology, std::move(request), member, initial_cpus());
  const pid_t launcher = member.launcher_process ? member.launcher_process->pid : 0;
  share.plan.env.emplace(launcher_pid_variable, std::to_string(launcher));
  return share;
}

OwnShare plan_for_worker(const Topology& topology, Request request, RankBinding::Worker worker) {
  Environment& environment = request.environment;
  CpuSet cpus = initial_cpus();
  if (environment.contains(before_variable) &&
      number_in(environment, "RANKBIND_LOCAL_SIZE") == worker.local_size) {
    const RankPlan before = decode_rank(value_of(environment, before_variable));
    cpus = before.cpus;
    environment = users_environment(environment_of(before, std::move(environment)));
    environment.erase(std::string(plan_variable));
  }
  const std::string before = encode_before(cpus, environment);
  request.ranks = worker.local_size;
  // These programs select their GPU by its local rank, as torchrun's do.
  if (!request.visible) request.visible = Visibility::all;

  OwnShare share;
  const auto task = own_membership(environment);
  if (task && !task->started_by(LauncherKind::rankbind)) {
    share.plan = plan_for_task(topology, request, *task, cpus).ranks.at(worker.local_rank);
  } else {
    // The parent's variables tell a mask that all workers have from one that Ray gave to each.
    const Ancestor parent{.environment = parse_environment(process_file(getppid(), "environ")),
                          .cpus = cpus};
    share = plan_own_share(topology, request, own_launcher(worker, parent), cpus);
  }
  share.plan.env.emplace(launcher_pid_variable, std::to_string(getppid()));
  share.plan.env.emplace(before_variable, before);
  return share;
}

/// The variables are as the outer rankbind set them, or as the user has since.
RankPlan keep_outer_share(const Environment& environment, const RankBinding& binding) {
  if (binding.places) reject("an outer rankbind has already placed this process");
  RankPlan rank = inherited_plan(environment);
  if (!binding.given.empty() && lookup(environment, options_variable) != options_text(binding)) {
    rank.warnings.push_back(
        fmt::format("an outer rankbind has placed this process, so it keeps that share despite {}",
                    options_text(binding)));
  }
  const auto changed = [&](const std::string& name) {
    return rank.env.contains(name) && lookup(environment, name) != rank.env.at(name);
  };
  if (std::ranges::any_of(mask_variables(), changed)) {
    reject("the GPU mask has changed since rankbind placed this process; call bind() to follow it");
  }
  const Resources had = rank.bind_to;
  const Resources wanted = binding.request.bind_to;
  if ((wanted.cpu && !had.cpu) || (wanted.memory && !had.memory) ||
      (wanted.network && !had.network)) {
    rank.warnings.emplace_back(
        "the rankbind that placed this process left some resources unbound, and they stay so");
  }
  leave_out(rank, wanted);
  rank.env.clear();
  rank.unset.clear();
  bind_process(rank, binding.verify);
  return rank;
}

}  // namespace

void leave_out(RankPlan& rank, const Resources& bind_to) {
  rank.bind_to = bind_to;
  if (!bind_to.cpu) rank.cpus = {};
  if (!bind_to.memory) rank.numa_nodes = {};
  if (!bind_to.network) {
    rank.nics.clear();
    rank.env.erase(std::string(ucx_variable));
  }
}

RankPlan bind_own_share(RankBinding binding) {
  const Environment before = binding.request.environment = environment_before_bind_rank();
  const auto member = own_membership(before);
  auto& worker = binding.worker;
  if (worker && (worker->local_rank < 0 || worker->local_rank >= worker->local_size)) {
    reject("local_rank is {}, but must be at least 0 and below local_size, which is {}",
           worker->local_rank, worker->local_size);
  }
  if (worker && member && member->local_rank == worker->local_rank &&
      member->local_size == worker->local_size && !before.contains(before_variable)) {
    worker.reset();  // A launcher has numbered it so.
  }
  if (!worker && member && member->started_by(LauncherKind::rankbind)) {
    return keep_outer_share(before, binding);
  }

  Settings settings = Settings::from_files(before);
  for (const auto& [key, value] : binding.given) settings.overrule(key, value);
  if (binding.request.cores == CoreMode::shared) settings.overrule("cores", "shared");
  if (binding.request.cores_per_rank) settings.overrule("cores-per-rank");
  fill_defaults(binding.request, settings.request());
  binding.request.environment.merge(settings.variables());

  Discovery discovery{current_environment()};
  if (binding.topology_file.empty()) binding.topology_file = settings.topology_file(before);
  if (!binding.topology_file.empty()) discovery.file = binding.topology_file;
  discovery.needs_uuids = needs_uuids(binding.request);
  const Topology topology = discover(discovery).topology;
  auto [rank, warnings] =
      worker ? plan_for_worker(topology, binding.request, *worker)
             : plan_for_rank(topology, binding.request,
                             member.value_or(own_launcher({}, {.cpus = initial_cpus()})));
  rank.warnings.insert(rank.warnings.begin(), warnings.begin(), warnings.end());
  rank.env.merge(settings.variables());
  if (!binding.given.empty()) rank.env.emplace(options_variable, options_text(binding));
  bind_process(rank, binding.verify);
  note_bind_rank(before, rank);
  return rank;
}

RankPlan bind_rank(const BindOptions& options) {
  return bind_own_share({.request = {.bind_to = {options.cpu, options.memory, options.network}},
                         .verify = options.verify});
}

RankPlan bind_rank(const Request& request) { return bind_own_share({request, true}); }

RankPlan bind_rank(int local_rank, int local_size, const Request& request) {
  return bind_own_share({.request = request, .worker = {{local_rank, local_size}}});
}

}  // namespace rankbind
