#include "run/decide.hpp"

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

/// Another launcher starts the ranks if they belong on other nodes, or need its server.
std::optional<Starter> choose_starter(const RunOptions& options, const Surroundings& here) {
  const Hosts& hosts = options.hosts;
  if (options.program.is_probe) return std::nullopt;
  const bool other_hosts = hosts.size() > 1 || (hosts.size() == 1 && !hosts[0].is(here.host));
  if (other_hosts || options.mpi == MpiMode::mpirun) return Starter::mpirun;
  if (here.member) return std::nullopt;
  if (hosts.empty() && allocation_is_elsewhere(options.placement.request.environment)) {
    return Starter::srun;
  }
  if (here.needs_mpirun && options.mpi == MpiMode::automatic) return Starter::mpirun;
  return std::nullopt;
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
  if (options.slurm && !here.member)
    reject("--slurm needs a task that srun started, and this is none");
  const auto member = with_local_size(here.member, options.local_size);
  const bool in_our_rank = member && member->started_by(LauncherKind::rankbind);
  const auto starter = choose_starter(options, here);
  auto ranks = options.placement.request.ranks;
  if (options.reserve && in_our_rank) {
    reject("--reserve would wait for ever: an outer rankbind has given this process its GPUs");
  }
  if (options.reserve && (starter || (member && !ranks))) {
    reject("--reserve is for ranks that rankbind starts on this node, not for another launcher's");
  }
  if (starter == Starter::mpirun && options.supervision.keep_going) {
    reject("--keep-going does not work through mpirun");
  }
  if (starter) return {Mode::hand_over, ranks, std::nullopt, *starter};

  if (!options.hosts.empty() && options.hosts[0].ranks)
    ranks = spread_ranks(options.hosts, ranks, 0)[0].ranks;
  if (member && !ranks) return decide_to_wrap(options, *member);
  // A rank of ours that launches ranks starts a job of its own, within its share.
  return member && !in_our_rank ? Decision{Mode::hybrid, ranks, member}
                                : Decision{Mode::launch, ranks};
}

}  // namespace rankbind
