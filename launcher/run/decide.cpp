#include "run/decide.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "model/slurm.hpp"

namespace rankbind {
namespace {

/// A batch script on one node runs its ranks itself. A salloc shell may not be on any of the nodes.
bool allocation_is_elsewhere(const Environment& environment) {
  const auto nodes = slurm::allocated_nodes(environment);
  return !slurm::is_task(environment) &&
         (nodes > 1 || (nodes == 1 && !environment.contains("SLURMD_NODENAME")));
}

/// The hosts that the user or the batch system names, with --ppn and --oversubscribe applied.
Hosts choose_hosts(const RunOptions& options, const Surroundings& here) {
  const Request& request = options.placement.request;
  Hosts hosts = options.hosts;
  const bool in_slurm = slurm::allocated_nodes(request.environment) > 0;
  const bool from_batch = hosts.empty() && !here.member && !in_slurm;
  if (from_batch) hosts = here.batch_hosts();
  if (hosts.size() == 1 && from_batch && options.reserve) hosts.clear();
  if (options.ranks_per_node) {
    if (hosts.empty() && (here.member || !allocation_is_elsewhere(request.environment))) {
      hosts = {{"localhost"}};
    }
    for (Host& host : hosts) host.ranks = options.ranks_per_node;
  }
  // A batch job's counts are only its default.
  const bool may_exceed = options.oversubscribe || (from_batch && !options.ranks_per_node);
  return may_exceed && request.ranks ? make_room(std::move(hosts), *request.ranks) : hosts;
}

/// Another launcher starts the ranks if they belong on other nodes, or need its server.
std::optional<Starter> choose_starter(const RunOptions& options, const Surroundings& here,
                                      const Hosts& hosts) {
  const Environment& environment = options.placement.request.environment;
  const bool other_hosts = hosts.size() > 1 || (hosts.size() == 1 && !hosts[0].is(here.host));
  if (other_hosts || options.mpi == MpiMode::mpirun) return Starter::mpirun;
  if (here.member) return std::nullopt;
  if (hosts.empty() && allocation_is_elsewhere(environment)) return Starter::srun;
  if (options.mpi != MpiMode::automatic) return std::nullopt;
  if (here.needs_site_launcher && !options.reserve) {
    if (slurm::allocated_nodes(environment) == 1 && !slurm::is_task(environment)) {
      return Starter::srun;
    }
    if (environment.contains("PBS_NODEFILE")) return Starter::mpirun;
  }
  return here.needs_mpirun ? std::optional(Starter::mpirun) : std::nullopt;
}

/// Without a count of its own, rankbind is not meant to start copies of a launcher. But where a
/// node has several ranks of an outer launcher, each is bound, and keeps its inner job within its
/// share.
bool is_in_front(const RunOptions& options, const Surroundings& here) {
  const bool has_counts = std::ranges::any_of(options.hosts, [](auto& one) { return !!one.ranks; });
  if (!here.is_launcher || options.torchrun.nnodes || options.placement.request.ranks ||
      options.ranks_per_node || has_counts || (here.member && here.member->tasks_here() > 1)) {
    return false;
  }
  for (const auto& [given, name] : {std::pair(!options.hosts.empty(), "the choice of hosts"),
                                    {options.mpi != MpiMode::automatic, "--mpi"},
                                    {options.supervision.keep_going, "--keep-going"},
                                    {options.reserve, "--reserve"}}) {
    if (given) reject("{} is up to the launcher that follows; add -n to start copies of it", name);
  }
  return true;
}

/// The conflicts that no mode resolves.
void refuse_contradictions(const RunOptions& options, const Surroundings& here) {
  const Request& request = options.placement.request;
  const auto& member = here.member;
  if (options.slurm && !member) reject("--slurm needs a task that srun started, and this is none");
  if (options.by_rank && !member) reject("--by-rank is for a rank of another launcher");
  if (!options.rrun.enabled && options.rrun.uses_files()) {
    reject("--no-rrun cannot be combined with -d or --file-backend");
  }
  if (options.reserve && (!request.programs.empty() || request.gpus_per_rank == 0)) {
    reject("--reserve is for one program whose ranks have GPUs");
  }
  if (options.reserve && !request.fixed_ranks.empty()) {
    reject("--reserve chooses GPUs, and so contradicts --plan");
  }
  if (!member || member->started_by(LauncherKind::rankbind) || options.by_rank) return;
  if (!request.programs.empty() && member->size.value_or(member->tasks_here()) > 1) {
    reject("several programs cannot start from each of {}'s tasks; put rankbind in its place",
           member->launcher.name);
  }
  if (options.ranks_per_node && member->tasks_here() > 1) {
    reject("{} is up to {}, which has several tasks here; -n gives each task's ranks",
           options.torchrun.nproc_per_node.empty() ? "--ppn" : "--nproc-per-node",
           member->launcher.name);
  }
}

/// Whether this rankbind starts only its own node's part of a job, as torchrun does.
bool is_one_of_torchs_nodes(const RunOptions& options, const Surroundings& here) {
  const TorchrunOptions& torchrun = options.torchrun;
  if (torchrun.node_rank || torchrun.standalone) return true;
  // A batch script that names all of its nodes, and is given none, means all of them.
  const Environment& environment = options.placement.request.environment;
  const bool means_allocation = !here.member && allocation_is_elsewhere(environment) &&
                                torchrun.nnodes == slurm::allocated_nodes(environment);
  return torchrun.nnodes && !means_allocation;
}

Decision decide_as_one_node(const RunOptions& options, const Surroundings& here) {
  const TorchrunOptions& torchrun = options.torchrun;
  const int nodes = torchrun.nnodes.value_or(1);
  if (!options.hosts.empty() || options.mpi == MpiMode::mpirun) {
    reject("--nnodes, --node-rank and --standalone are for one rankbind on each node, not for {}",
           options.hosts.empty() ? "--mpi mpirun" : "a list of hosts");
  }
  if (torchrun.standalone && nodes > 1) reject("--standalone contradicts --nnodes {}", nodes);
  if (!options.placement.request.programs.empty() && nodes > 1) {
    reject("--nnodes is for one program");
  }
  const auto ranks =
      options.ranks_per_node ? options.ranks_per_node : options.placement.request.ranks;
  if (options.placement.request.ranks.value_or(ranks.value_or(0)) != ranks.value_or(0)) {
    reject("-n and --nproc-per-node both count this node's ranks, and they differ");
  }

  const bool is_task = here.member && !here.member->started_by(LauncherKind::rankbind);
  if (is_task && here.member->tasks_here() > 1) {
    reject("--nnodes and --node-rank are for one rankbind on each node, but {} has {} here",
           here.member->launcher.name, count_of(here.member->tasks_here(), "task"));
  }
  if (is_task && !torchrun.node_rank && nodes > 1 && here.member->size.value_or(nodes) != nodes) {
    reject("--nnodes is {}, but {} has {}; give each its --node-rank", nodes,
           here.member->launcher.name, count_of(*here.member->size, "task"));
  }
  const int node = torchrun.node_rank.value_or(is_task && nodes > 1 ? here.member->rank : 0);
  if (node >= nodes) reject("--node-rank is {}, but must be below --nnodes, {}", node, nodes);
  if (!is_task && nodes == 1) return {Mode::launch, ranks};

  Membership task =
      is_task ? *here.member
              : Membership{.launcher = {.name = "--nnodes", .kind = LauncherKind::program}};
  task.rank = node;
  task.size = nodes;
  task.local_size = 1;
  return {Mode::hybrid, ranks, std::move(task)};
}

/// A queue places a job as one rank, and leaves it to the job to start ranks on its GPUs.
bool is_queued_torch_job(const RunOptions& options, const std::optional<Membership>& member) {
  const Environment& environment = options.placement.request.environment;
  return options.program.torch && member && member->started_by(LauncherKind::rankbind) &&
         member->size == 1 && environment.contains("RANKBIND_JOB") &&
         !environment.contains("TORCHELASTIC_RUN_ID");
}

std::optional<Membership> with_local_size(std::optional<Membership> member,
                                          std::optional<int> size) {
  if (!size) return member;
  if (!member) reject("--local-size is for a rank of another launcher; use -n here");
  if (member->local_rank >= *size) {
    reject("--local-size is {}, but this is local rank {}", *size, member->local_rank);
  }
  member->local_size = size;
  return member;
}

Decision decide_to_wrap(const RunOptions& options, Membership member) {
  const bool keep_going = options.supervision.keep_going;
  if (options.mpi == MpiMode::pmix || options.mpi == MpiMode::pmi || keep_going) {
    reject("{} is up to {}, which started this rank; add -n to start ranks from here",
           keep_going ? "--keep-going" : "--mpi", member.launcher.name);
  }
  if (options.places && member.started_by(LauncherKind::rankbind)) {
    reject(
        "an outer rankbind has placed this rank; give it the placement options, or add -n to "
        "divide this rank's share");
  }
  if (options.program.torch && !member.size) {
    member.size = number_in(options.placement.request.environment, "WORLD_SIZE");
  }
  return {Mode::wrap, std::nullopt, std::move(member)};
}

}  // namespace

Decision decide(const RunOptions& options, const Surroundings& here) {
  refuse_contradictions(options, here);
  if (is_in_front(options, here)) return {Mode::in_front};
  if (is_one_of_torchs_nodes(options, here)) return decide_as_one_node(options, here);
  const auto member = with_local_size(here.member, options.local_size);
  if (options.by_rank) return decide_to_wrap(options, *member);
  const Hosts hosts = choose_hosts(options, here);
  const bool in_our_rank = member && member->started_by(LauncherKind::rankbind);
  const auto starter = choose_starter(options, here, hosts);
  auto ranks = options.placement.request.ranks;
  if (options.reserve && in_our_rank) {
    reject("--reserve would wait for ever: an outer rankbind has given this process its GPUs");
  }
  if (options.reserve && (starter || (member && !ranks))) {
    reject("--reserve is for ranks that rankbind starts on this node, not for another launcher's");
  }
  if (starter == Starter::mpirun && options.supervision.keep_going && !options.program.is_probe) {
    reject("--keep-going does not work through mpirun");
  }
  if (starter) return {Mode::hand_over, ranks, std::nullopt, *starter, hosts};

  if (!hosts.empty() && hosts[0].ranks) ranks = spread_ranks(hosts, ranks, 0)[0].ranks;
  if (member && !ranks && !is_queued_torch_job(options, member)) {
    return decide_to_wrap(options, *member);
  }
  // A rank of ours that launches ranks starts a job of its own, within its share.
  return member && !in_our_rank ? Decision{Mode::hybrid, ranks, member}
                                : Decision{Mode::launch, ranks};
}

}  // namespace rankbind
