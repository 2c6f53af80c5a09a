#include "handover/handover.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "base/messages.hpp"
#include "base/program.hpp"
#include "base/text.hpp"
#include "handover/escape.hpp"
#include "handover/launcher_commands.hpp"
#include "model/slurm.hpp"
#include "os/kernel.hpp"
#include "plan/planner.hpp"
#include "wireup/torch.hpp"

namespace rankbind {
namespace {

/// A batch script on one node runs its ranks itself. A salloc shell may not be on any of the nodes.
bool allocation_is_elsewhere(const Environment& environment) {
  const auto nodes = slurm::allocated_nodes(environment);
  return nodes > 1 || (nodes == 1 && !environment.contains("SLURMD_NODENAME"));
}

bool names_this_host(const Host& host) {
  const auto short_name = [](const std::string& name) { return name.substr(0, name.find('.')); };
  return host.name == "localhost" || short_name(host.name) == short_name(host_name());
}

/// The other nodes are taken to be like this one.
int ranks_per_node(const RunOptions& options) {
  Request request = options.placement.request;
  request.ranks.reset();
  request.pool = kernel::affinity();
  return Planner(options.placement.discover().topology, request).ranks();
}

Hosts hosts_with_ranks(const RunOptions& options) {
  const auto total = options.placement.request.ranks;
  Hosts hosts = options.hosts.empty() ? Hosts{{"localhost"}} : options.hosts;
  // Open MPI puts rank 0 here if it can, wherever this host stands in the list.
  std::stable_partition(hosts.begin(), hosts.end(), names_this_host);
  const bool counted =
      std::ranges::all_of(hosts, [](auto& host) { return host.ranks.has_value(); });
  return spread_ranks(hosts, total, total || counted ? 0 : ranks_per_node(options));
}

/// Every rank needs the same rendezvous, and only this side of mpirun knows rank 0's host.
Words torch_options(const Hosts& hosts, Environment environment) {
  const std::string first = hosts[0].name.substr(hosts[0].name.find('@') + 1);
  environment.emplace("MASTER_ADDR",
                      first == "localhost" && hosts.size() > 1 ? host_name() : first);
  // The port is free here, which is all that can be known.
  environment.emplace("MASTER_PORT", std::to_string(free_port()));
  return {"--set-env", "MASTER_ADDR=" + environment["MASTER_ADDR"],  //
          "--set-env", "MASTER_PORT=" + environment["MASTER_PORT"]};
}

}  // namespace

Starter choose_starter(const RunOptions& options, bool is_rank) {
  const Hosts& hosts = options.hosts;
  const Environment& environment = options.placement.request.environment;
  if (options.is_probe) return Starter::rankbind;
  const bool other_hosts = hosts.size() > 1 || (hosts.size() == 1 && !names_this_host(hosts[0]));
  if (other_hosts || options.mpi == MpiMode::mpirun) return Starter::mpirun;
  if (is_rank) return Starter::rankbind;
  if (hosts.empty() && !slurm::is_task(environment) && allocation_is_elsewhere(environment)) {
    return Starter::srun;
  }
  const bool unserved = !PmixServer::is_built() && options.mpi == MpiMode::automatic &&
                        linked_mpi(options.command, environment) == MpiFamily::open_mpi;
  return unserved ? Starter::mpirun : Starter::rankbind;
}

int hand_over(const RunOptions& options, Starter starter) {
  const Environment environment = current_environment();
  const MpiFamily linked = linked_mpi(options.command, options.placement.request.environment);
  const MpiFamily family = options.mpi == MpiMode::pmix  ? MpiFamily::open_mpi
                           : options.mpi == MpiMode::pmi ? MpiFamily::mpich
                                                         : linked;
  Words for_ranks = options.for_ranks;
  LauncherCommand launcher;
  if (starter == Starter::mpirun) {
    if (options.supervision.keep_going) reject("--keep-going does not work through mpirun");
    const Hosts hosts = hosts_with_ranks(options);
    launcher = mpirun_command(hosts, family, environment);
    if (options.torch) {
      const Words rendezvous = torch_options(hosts, options.placement.request.environment);
      for_ranks.insert(for_ranks.end(), rendezvous.begin(), rendezvous.end());
    }
  } else {
    launcher = srun_command(options, family, environment, [&] { return ranks_per_node(options); });
  }
  if (linked == MpiFamily::unknown && launcher.serves != MpiFamily::unknown &&
      options.mpi != MpiMode::none) {
    for_ranks.insert(for_ranks.end(),
                     {"--wired-by", launcher.serves == MpiFamily::mpich ? "pmi" : "pmix"});
  }

  Words command = std::move(launcher.command);
  command.push_back(own_executable());
  for (auto& word : escape_words(for_ranks, options.command)) command.push_back(std::move(word));
  Words quoted;
  for (const auto& word : command) quoted.push_back(shell_quote(word));
  if (options.dry_run) {
    print(join(quoted, " ") + '\n');
    return 0;
  }
  if (options.verbose) say(join(quoted, " "));
  exec({find_program(command.front(), environment), command, environment});
}

}  // namespace rankbind
