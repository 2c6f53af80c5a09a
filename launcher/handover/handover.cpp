#include "handover/handover.hpp"

#include <algorithm>
#include <span>

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "base/messages.hpp"
#include "handover/escape.hpp"
#include "handover/mpirun_command.hpp"
#include "handover/srun_command.hpp"
#include "model/slurm.hpp"
#include "os/kernel.hpp"
#include "os/scontrol.hpp"
#include "plan/planner.hpp"
#include "wireup/sockets.hpp"
#include "wireup/torch.hpp"

namespace rankbind {
namespace {

/// The other nodes are taken to be like this one.
int ranks_like_here(const Placement& placement) {
  Request request = placement.request;
  request.ranks.reset();
  request.pool = kernel::affinity();
  return Planner(placement.discover().topology, request).ranks();
}

/// With `resolve`, this host is known by any of its names and addresses.
Hosts hosts_with_ranks(const Placement& placement, Hosts hosts, bool resolve) {
  const auto total = placement.request.ranks;
  if (hosts.empty()) hosts = {{"localhost"}};
  // Open MPI puts rank 0 here if it can, wherever this host stands in the list.
  std::stable_partition(hosts.begin(), hosts.end(), [&, here = host_name()](const Host& host) {
    const auto route = resolve ? route_to(host.address()) : std::nullopt;
    return route ? route->stays_here() : host.is(here);
  });
  const bool counted =
      std::ranges::all_of(hosts, [](auto& host) { return host.ranks.has_value(); });
  return spread_ranks(hosts, total, total || counted ? 0 : ranks_like_here(placement));
}

/// An address of rank 0's host that the other hosts can reach.
std::string master_address(const Hosts& hosts) {
  std::string name = hosts[0].address();
  const auto route = route_to(name);
  const bool is_here = route ? route->is_loopback : hosts[0].is(host_name());
  if (hosts.size() == 1 || (route && !is_here)) return name;
  if (!is_here) {
    warn({fmt::format("{} does not resolve here, so ranks may not find it; see --master-addr",
                      quote(name))});
    return name;
  }
  // To the others, that name would mean themselves.
  for (const Host& other : std::span(hosts).subspan(1)) {
    const auto out = route_to(other.address());
    if (out && !out->stays_here()) return out->from;
  }
  return host_name();
}

/// Whether an address that the user gave cannot be the one at which the others find rank 0.
bool misses_rank_0(const std::string& address, const Hosts& hosts) {
  const auto given = route_to(address);
  const auto first = route_to(hosts[0].address());
  if (!given || !first || hosts.size() == 1) return false;
  if (given->is_loopback) return lower_case(address) != lower_case(host_name());
  return given->stays_here() != first->stays_here() ||
         std::any_of(hosts.begin() + 1, hosts.end(), [&](const Host& one) {
           return lower_case(one.address()) == lower_case(address);
         });
}

/// Every rank needs the same rendezvous, and only this side of mpirun knows the hosts.
Words torch_options(const Hosts& hosts, Environment environment) {
  if (!environment.contains("MASTER_ADDR")) environment["MASTER_ADDR"] = master_address(hosts);
  // The port is free here, which is all that can be known.
  environment.emplace("MASTER_PORT", std::to_string(free_port()));
  Words counts;
  for (auto host = hosts.begin(); host != hosts.end();) {
    const auto end =
        std::find_if(host, hosts.end(), [&](auto& one) { return one.ranks != host->ranks; });
    counts.push_back(fmt::format("{}(x{})", *host->ranks, end - host));
    host = end;
  }
  return {"--genv",           "MASTER_ADDR=" + environment["MASTER_ADDR"],  //
          "--genv",           "MASTER_PORT=" + environment["MASTER_PORT"],  //
          "--ranks-on-nodes", join(counts)};
}

class HandOver {
 public:
  HandOver(const Placement& placement, const ProgramOptions& program,
           const HandOverOptions& options)
      : placement_(placement),
        program_(program),
        options_(options),
        environment_(placement.request.environment),
        linked_(linked_mpi(program.programs, environment_)),
        family_(options.mpi == MpiMode::pmix  ? MpiFamily::open_mpi
                : options.mpi == MpiMode::pmi ? MpiFamily::mpich
                                              : linked_),
        for_ranks_(options.for_ranks) {}

  LauncherCommand to_srun() {
    const SlurmStep step = lay_out_in_slurm_job();
    const auto [option, serves] = choose_mpi_plugin(options_.mpi, family_, environment_);
    LauncherCommand command = srun_command(step, environment_, options_.keep_going);
    if (!option.empty()) command.words.insert(command.words.begin() + 1, option);
    command.add(wrapped_rank(serves));
    return command;
  }

  LauncherCommand to_mpirun() {
    const Mpiexec mpiexec = require_mpiexec(family_, current_environment());
    Hosts hosts = options_.hosts;
    std::optional<SlurmStep> step;
    if (hosts.empty() && slurm::allocated_nodes(environment_) > 0 &&
        !slurm::is_task(environment_)) {
      step = lay_out_in_slurm_job();
      hosts = hosts_of(*step);
    }
    hosts = hosts_with_ranks(placement_, std::move(hosts), program_.torch);
    if (const auto address = lookup(environment_, "MASTER_ADDR");
        program_.torch && address && misses_rank_0(*address, hosts)) {
      placement_.enforce(
          {fmt::format("the master's address is {}, but rank 0 will be on {}, so the "
                       "ranks may never meet; leave the address to rankbind",
                       quote(*address), hosts[0].name)},
          {}, false);
    }
    if (program_.torch) for_ranks_.add(torch_options(hosts, environment_));

    for_ranks_.mark_common_mask(environment_);
    // Each node's daemon should get its own mask from the scheduler, but not if ssh starts it.
    if (const auto mask = first_mask(environment_); mask && hosts.size() > 1 &&
                                                    is_in_batch_job(environment_) &&
                                                    !environment_.contains("SLURM_JOB_ID")) {
      for_ranks_.add({"--fallback-mask", mask->first + "=" + mask->second});
    }

    std::vector<int> counts;
    for (const ProgramRanks& one : placement_.request.programs) counts.push_back(one.ranks);
    LauncherCommand command = mpirun_command(
        mpiexec, {hosts, counts, for_ranks_.variables, options_.mpi == MpiMode::mpirun},
        wrapped_rank(mpiexec.serves()));
    if (step) show_gpus_to_daemons(step->job, command);
    return command;
  }

 private:
  SlurmStep lay_out_in_slurm_job() {
    auto job = slurm::ask_for_job(environment_);
    if (!job) job = slurm::job_from_variables(environment_);
    Placement counted = placement_;
    Request& request = counted.request;
    if (options_.ranks_per_node && !request.ranks) {
      const auto total = *options_.ranks_per_node * std::ssize(job->nodes);
      if (total > std::numeric_limits<int>::max()) reject("{} ranks are too many", total);
      request.ranks = static_cast<int>(total);
    }
    const int each = counted.gpus_per_task_in(*job);
    if (each > 1) {
      request.gpus_per_rank = each;
      for_ranks_.add({"--gpus-per-rank", std::to_string(each)});
    }
    if (counted.maps_in_blocks_in(*job)) for_ranks_.add({"--map", "block"});
    SlurmStep step = lay_out_step(std::move(*job), request, options_.ranks_per_node,
                                  [&] { return ranks_like_here(placement_); });
    placement_.enforce(warnings_about(step, request), {}, false);
    return step;
  }

  /// The command of each rank.
  Words wrapped_rank(MpiFamily served) {
    if (linked_ == MpiFamily::unknown && options_.mpi != MpiMode::none &&
        (served == MpiFamily::mpich || served == MpiFamily::open_mpi)) {
      for_ranks_.add({"--wired-by", served == MpiFamily::mpich ? "pmi" : "pmix"});
    }
    const auto& programs = program_.programs;
    // Each rank is told of all the programs, since its share depends on its neighbours'.
    if (programs.size() > 1) for_ranks_.add({"--by-rank"});
    Words words = programs.size() > 1 ? escape_programs(for_ranks_.options, programs)
                                      : escape_words(for_ranks_.options, programs[0].command);
    words.insert(words.begin(), own_executable());
    return words;
  }

  const Placement& placement_;
  const ProgramOptions& program_;
  const HandOverOptions& options_;
  const Environment& environment_;
  MpiFamily linked_;
  MpiFamily family_;
  ForRanks for_ranks_;
};

}  // namespace

int hand_over(const Placement& placement, const ProgramOptions& program,
              const HandOverOptions& options) {
  HandOver job(placement, program, options);
  return (options.starter == Starter::srun ? job.to_srun() : job.to_mpirun()).run(program);
}

}  // namespace rankbind
