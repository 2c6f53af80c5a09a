#include "run/run.hpp"

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "base/messages.hpp"
#include "handover/batch_hosts.hpp"
#include "handover/find_launcher.hpp"
#include "handover/in_front.hpp"
#include "handover/mpirun_command.hpp"
#include "process/membership.hpp"
#include "run/decide.hpp"

namespace rankbind {
namespace {

Surroundings survey(const RunOptions& options) {
  const Environment& environment = options.placement.request.environment;
  Surroundings here{host_name(), own_membership(environment, options.slurm)};
  // Searching PATH and reading the program would slow down every rank that has no use for it.
  const bool is_alone = !here.member || here.member->tasks_here() == 1;
  here.is_launcher = is_alone && !options.placement.request.ranks &&
                     find_launcher(options.program.programs[0].command, environment);
  here.batch_hosts = [&environment] { return batch_hosts(environment); };
  if (!here.member && (!PmixServer::is_built() || is_in_batch_job(environment))) {
    const MpiFamily linked = linked_mpi(options.program.programs, environment);
    here.needs_mpirun = linked == MpiFamily::open_mpi && !PmixServer::is_built();
    here.needs_site_launcher = linked == MpiFamily::cray;
  }
  return here;
}

/// Turns torchrun's ways of naming a program and a count into ours.
void translate_torchruns_options(RunOptions& options) {
  const TorchrunOptions& torchrun = options.torchrun;
  for (Program& program : options.program.programs) {
    put_python_first(program, torchrun, options.placement.request.environment);
  }
  if (torchrun.nproc_per_node.empty()) return;
  if (options.ranks_per_node) reject("--nproc-per-node and --ppn are one option; give one of them");
  options.ranks_per_node = count_ranks(torchrun.nproc_per_node, options.placement);
}

/// Settles where torch's ranks meet, and what they are shown.
void prepare_for_torch(RunOptions& options, const Decision& decision) {
  Request& request = options.placement.request;
  Environment& environment = request.environment;
  const auto& outer = decision.outer;
  if (!request.visible) request.visible = Visibility::all;
  if (decision.mode == Mode::wrap && environment.contains("TORCHELASTIC_RUN_ID") &&
      (outer->started_by(LauncherKind::torchrun) || outer->started_by(LauncherKind::rankbind))) {
    options.program.torch = false;  // The rank has its variables, and they must agree with others'.
    return;
  }

  const TorchrunOptions& torchrun = options.torchrun;
  // Slurm's tasks can work out where their first one is.
  const bool meets_others = outer && torchrun.nnodes > 1 && !outer->started_by(LauncherKind::slurm);
  Words warnings = set_master(environment, torchrun, meets_others);
  if (decision.mode == Mode::launch && !torchrun.nnodes && !torchrun.standalone &&
      number_in(environment, "WORLD_SIZE") > 1 && environment.contains("RANK") &&
      !environment.contains("LOCAL_RANK")) {
    warnings.emplace_back(
        "WORLD_SIZE and RANK speak of other nodes, but this one will train alone; add --nnodes and "
        "--node-rank, or --standalone");
  }
  if (torchrun.nnodes > 1 && decision.mode == Mode::hybrid && options.mpi != MpiMode::automatic &&
      options.mpi != MpiMode::none) {
    warnings.emplace_back("MPI cannot span --nnodes, so each node is an MPI job of its own");
  }
  options.placement.enforce(warnings, {}, false);

  options.for_ranks.add({"--torch"});
  if (torchrun.no_python) options.for_ranks.add({"--no-python"});
  if (!torchrun.master_addr.empty()) options.for_ranks.add({"--master-addr", torchrun.master_addr});
  if (const auto port = torchrun.master_port) {
    options.for_ranks.add({"--master-port", std::to_string(*port)});
  }
}

void do_without_mps(const RunOptions& options, const Decision& decision) {
  const bool is_inner = decision.outer && decision.outer->tasks_here() == 1;
  const std::string why = fmt::format(
      "needs rankbind to start the node's ranks itself, {}as in 'srun --ntasks-per-node=1 rankbind "
      "--mps -n N PROGRAM'",
      is_inner ? "with -n, " : "");
  if (options.mps) reject("--mps {}", why);
  if (!decision.outer || decision.outer->rank == 0) warn({"there is no MPS: the setting " + why});
}

}  // namespace

int run(RunOptions options) {
  Placement& placement = options.placement;
  Request& request = placement.request;
  const ProgramOptions& program = options.program;
  if (program.torch) translate_torchruns_options(options);
  const Decision decision = decide(options, survey(options));

  request.ranks = decision.ranks;
  if (decision.mode == Mode::hybrid && !request.ranks) request.ranks = count_ranks("", placement);
  if (program.torch) prepare_for_torch(options, decision);
  const bool launches = decision.mode == Mode::launch || decision.mode == Mode::hybrid;
  if (!launches && (options.mps || options.if_launching.mps)) do_without_mps(options, decision);

  if (decision.mode == Mode::wrap) {
    if (!options.fallback_mask.empty() && !first_mask(request.environment)) {
      add_entry(request.environment, options.fallback_mask);
      const auto guess = fmt::format(
          "the scheduler set no GPU mask on {}, so the job is taken to have the "
          "first host's there too ({})",
          host_name(), options.fallback_mask);
      if (decision.outer->local_rank == 0 || placement.strict) {
        placement.enforce({guess}, {}, false);
      }
    }
    return wrap(placement, program, options.supervision,
                {*decision.outer, options.wired_by, options.rrun});
  }
  if (launches) {
    using enum LaunchOptions::Mps;
    const LaunchDefaults& defaults = options.if_launching;
    options.supervision.keep_going |= defaults.keep_going;
    const auto mps = options.mps ? always : defaults.mps ? if_shared : never;
    placement.needs_sensors |= mps != never;
    return launch(
        placement, program, options.supervision,
        {defaults.mpi.value_or(options.mpi), options.reserve, decision.outer, options.rrun, mps});
  }
  ForRanks& for_ranks = options.for_ranks;
  for_ranks.add_path("--topology", placement.topology_file);
  if (!placement.plan_file.empty() && !std::filesystem::is_regular_file(placement.plan_file)) {
    reject("--plan: each rank reads the plan itself, so it must be a file and no pipe");
  }
  for_ranks.add_path("--plan", placement.plan_file);
  for_ranks.add_path("-d", options.rrun.directory);
  if (options.rrun.uses_files()) for_ranks.add({"--job-key", random_hex(16)});
  if (decision.mode == Mode::in_front) {
    return run_in_front(placement, program, {for_ranks, options.oversubscribe, options.allow_root});
  }
  return hand_over(placement, program,
                   {decision.starter, decision.hosts, options.ranks_per_node, options.mpi,
                    options.supervision.keep_going, for_ranks});
}

}  // namespace rankbind
