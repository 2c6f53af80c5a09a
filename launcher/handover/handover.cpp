#include "handover/handover.hpp"

#include <algorithm>

#include "base/messages.hpp"
#include "handover/escape.hpp"
#include "handover/launcher_commands.hpp"
#include "os/kernel.hpp"
#include "plan/planner.hpp"
#include "supervise/spawn.hpp"
#include "wireup/torch.hpp"

namespace rankbind {
namespace {

/// The other nodes are taken to be like this one.
int ranks_per_node(const Placement& placement) {
  Request request = placement.request;
  request.ranks.reset();
  request.pool = kernel::affinity();
  return Planner(placement.discover().topology, request).ranks();
}

Hosts hosts_with_ranks(const Placement& placement, Hosts hosts) {
  const auto total = placement.request.ranks;
  if (hosts.empty()) hosts = {{"localhost"}};
  // Open MPI puts rank 0 here if it can, wherever this host stands in the list.
  std::stable_partition(hosts.begin(), hosts.end(),
                        [here = host_name()](const Host& host) { return host.is(here); });
  const bool counted =
      std::ranges::all_of(hosts, [](auto& host) { return host.ranks.has_value(); });
  return spread_ranks(hosts, total, total || counted ? 0 : ranks_per_node(placement));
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

int hand_over(const Placement& placement, const ProgramOptions& program,
              const HandOverOptions& options) {
  const Environment environment = current_environment();
  const MpiFamily linked = linked_mpi(program.command, placement.request.environment);
  const MpiFamily family = options.mpi == MpiMode::pmix  ? MpiFamily::open_mpi
                           : options.mpi == MpiMode::pmi ? MpiFamily::mpich
                                                         : linked;
  Words for_ranks = options.for_ranks;
  LauncherCommand launcher;
  if (options.starter == Starter::mpirun) {
    const Hosts hosts = hosts_with_ranks(placement, options.hosts);
    launcher = mpirun_command(hosts, family, environment);
    if (program.torch) {
      const Words rendezvous = torch_options(hosts, placement.request.environment);
      for_ranks.insert(for_ranks.end(), rendezvous.begin(), rendezvous.end());
    }
  } else {
    launcher = srun_command(placement.request, options, family, environment,
                            [&] { return ranks_per_node(placement); });
  }
  if (linked == MpiFamily::unknown && launcher.serves != MpiFamily::unknown &&
      options.mpi != MpiMode::none) {
    for_ranks.insert(for_ranks.end(),
                     {"--wired-by", launcher.serves == MpiFamily::mpich ? "pmi" : "pmix"});
  }

  Words command = std::move(launcher.command);
  command.push_back(own_executable());
  for (auto& word : escape_words(for_ranks, program.command)) command.push_back(std::move(word));
  Words quoted;
  for (const auto& word : command) quoted.push_back(shell_quote(word));
  if (program.dry_run) {
    print(join(quoted, " ") + '\n');
    return 0;
  }
  if (program.verbose) say(join(quoted, " "));
  exec({find_program(command.front(), environment), command, environment});
}

}  // namespace rankbind
