#include "run/run.hpp"

#include "binding/apply.hpp"
#include "cli/messages.hpp"
#include "cli/plan_text.hpp"
#include "job/own_share.hpp"
#include "plan/rank_environment.hpp"
#include "run/program.hpp"
#include "support/errors.hpp"
#include "topology/discover.hpp"

namespace rankbind {
namespace {

Job job_without_ranks(const RunOptions& options) {
  Job job{{}, {}, options.supervision, options.is_probe};
  Child& program = job.program;
  program.environment = options.placement.request.environment;
  program.path = find_program(options.command.front(), program.environment);
  program.arguments = options.command;
  if (const auto& file = options.placement.topology_file; !file.empty()) {
    // So that `check` and the library, inside a rank, see the same machine.
    program.environment[std::string(topology_variable)] = std::filesystem::absolute(file);
  }
  return job;
}

void announce(const RunOptions& options, const Job& job) {
  if (!options.verbose) return;
  for (const auto& rank : job.ranks) {
    say(fmt::format("rank {} on {}: {}", rank.rank, host_name(), rank_summary(rank)));
  }
}

int launch(const RunOptions& options) {
  Request request = options.placement.request;
  request.pool = kernel::affinity();
  Plan result = plan(options.placement.discover(), request);
  Job job = job_without_ranks(options);
  job.ranks = std::move(result.ranks);
  options.placement.enforce(result.warnings, job.ranks, true);
  announce(options, job);
  return run_job(job);
}

int wrap(const RunOptions& options, const Membership& member) {
  const Placement& placement = options.placement;
  auto [rank, warnings] =
      plan_own_share(placement.discover(), placement.request, member, kernel::affinity());
  Job job = job_without_ranks(options);
  job.ranks = {rank};

  const bool speaks_for_node = member.local_rank == 0 || placement.strict;
  if (!speaks_for_node) warnings.clear();
  for (const auto& warning : rank.warnings) {
    warnings.push_back(fmt::format("rank {} on {}: {}", rank.rank, host_name(), warning));
  }
  placement.enforce(warnings, job.ranks, speaks_for_node);
  announce(options, job);

  // Tags, files and time limits need a process that stays.
  Supervision plain;
  plain.keep_going = job.supervision.keep_going;
  if (job.supervision != plain) return run_job(job);

  bind_thread(rank);
  Environment& environment = job.program.environment;
  environment = environment_of(rank, std::move(environment));
  environment[std::string(launcher_pid_variable)] =
      std::to_string(member.starter ? member.starter->pid : 0);
  exec(job.program);
}

}  // namespace

int run(RunOptions options) {
  auto member = own_membership(options.placement.request.environment, options.slurm);
  if (options.slurm && !member) reject("--slurm needs a task that srun started, and this is none");
  if (!member || options.placement.request.ranks) {
    if (options.local_size) reject("--local-size is for a rank of another launcher; use -n here");
    return launch(options);
  }
  if (options.local_size) member->local_size = options.local_size;
  return wrap(options, *member);
}

}  // namespace rankbind
