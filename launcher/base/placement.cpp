#include "base/placement.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/messages.hpp"
#include "check/advice.hpp"
#include "check/compare.hpp"
#include "discover/hardware.hpp"
#include "model/request_options.hpp"
#include "model/slurm.hpp"
#include "os/scontrol.hpp"
#include "process/apply.hpp"
#include "process/own_share.hpp"

namespace rankbind {
namespace {

/// Why the ranks' memory cannot be bound here, if it cannot.
std::optional<Advice> memory_obstacle(std::span<const RankPlan> ranks) {
  const RankPlan& widest =
      *std::ranges::max_element(ranks, {}, [](const auto& rank) { return rank.numa_nodes.size(); });
  if (widest.numa_nodes.empty() || kernel::supports(policy_of(widest)) || !kernel::has_numa()) {
    return std::nullopt;
  }
  Observation seen = observe();
  seen.can_prefer_several = false;
  return compare(expect_plan(widest, seen), seen).memory.advice;
}

}  // namespace

Placement Placement::from_environment() {
  skip_hwloc_plugins();
  Placement placement{{.environment = current_environment()}};
  slurm::forget_submitting_step(placement.request.environment);
  placement.topology_file = value_of(placement.request.environment, topology_variable);
  return placement;
}

Machine Placement::discover() const {
  Environment environment = request.environment;
  if (no_cache) environment["RANKBIND_NO_CACHE"] = "1";
  return rankbind::discover(
      Discovery{std::move(environment), topology_file, needs_sensors || needs_uuids(request)});
}

Topology Placement::describe() const {
  return topology_file.empty() ? discover().topology
                               : load_topology(topology_file, request.environment);
}

Request Placement::request_on(const Topology& topology) const {
  const Environment& environment = request.environment;
  if (slurm::allocated_nodes(environment) != 1 || !environment.contains("SLURMD_NODENAME") ||
      is_rank_of_any_launcher(environment)) {
    return request;
  }
  // Spare a launch the call to Slurm's controller if the answer cannot matter.
  const slurm::Job guess = slurm::job_from_variables(environment);
  const bool may_have_tasks =
      guess.tasks_are_ranks() || guess.tasks_per_node > 1 || guess.tasks_per_gpu > 0;
  if (!may_have_tasks || (request.ranks && guess.gpus_per_task < 2 && guess.tasks_per_gpu < 2)) {
    return request;
  }

  const slurm::Job job = slurm::ask_for_job(environment).value_or(guess);
  Request followed = request;
  if (!request.ranks && job.tasks_are_ranks()) followed.ranks = job.tasks;
  if (maps_in_blocks_in(job)) followed.mapping = Mapping::block;
  take_gpus_per_task(followed, topology, gpus_per_task_in(job));
  return followed;
}

int Placement::gpus_per_task_in(const slurm::Job& job) const {
  const bool users_choice = states_gpus_per_rank ||
                            (!request.gpus.empty() && !request.gpus_are_default) ||
                            !request.programs.empty();
  const bool ranks_are_tasks = job.tasks_are_ranks() && request.ranks.value_or(0) <= job.tasks;
  return ranks_are_tasks && !users_choice ? job.gpus_per_task : 0;
}

bool Placement::maps_in_blocks_in(const slurm::Job& job) const {
  return job.tasks_per_gpu > 1 && !states_mapping && request.ranks.value_or(job.tasks) == job.tasks;
}

Environment Placement::environment_for_programs() const {
  Environment environment = request.environment;
  if (!topology_file.empty()) {
    environment[std::string(topology_variable)] = std::filesystem::absolute(topology_file);
  }
  return environment;
}

void Placement::enforce(Words warnings, std::span<const RankPlan> ranks,
                        bool on_this_machine) const {
  if (const auto obstacle = on_this_machine ? memory_obstacle(ranks) : std::nullopt) {
    warnings.push_back(
        fmt::format("memory binding is unavailable: {}; {}", obstacle->cause, obstacle->fix));
  }
  if (on_this_machine && request.bind_to.cpu && !kernel::applies_affinity()) {
    warnings.push_back("CPU binding is unavailable: " + sandbox_advice().cause);
  }
  if (strict && !warnings.empty()) {
    throw Failure(exit_status::check_failed, "stopped by --strict: " + join(warnings, "; "));
  }
  warn(warnings);
}

}  // namespace rankbind
