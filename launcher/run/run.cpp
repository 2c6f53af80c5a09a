#include "run/run.hpp"

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "base/messages.hpp"
#include "base/program.hpp"
#include "handover/handover.hpp"
#include "process/membership.hpp"
#include "render/plan_text.hpp"
#include "wireup/torch.hpp"

namespace rankbind {

LocalRanks prepare_ranks(const RunOptions& options, std::vector<RankPlan> ranks,
                         const std::optional<Membership>& outer) {
  LocalRanks local{{}, std::move(ranks), options.supervision, options.is_probe};
  Child& program = local.program;
  program.environment = options.placement.environment_for_programs();
  program.path = find_program(options.command.front(), program.environment);
  program.arguments = options.command;
  if (options.torch) set_torch_master(program.environment, outer);
  for (RankPlan& rank : local.ranks) {
    if (options.torch) set_torch_ranks(rank);
    if (options.verbose) {
      say(fmt::format("rank {} on {}: {}", rank.rank, host_name(), rank_summary(rank)));
    }
  }
  return local;
}

int run(RunOptions options) {
  Request& request = options.placement.request;
  if (options.torch && !request.visible) request.visible = Visibility::all;
  auto member = own_membership(request.environment, options.slurm);
  if (options.slurm && !member) reject("--slurm needs a task that srun started, and this is none");
  if (options.local_size) {
    if (!member) reject("--local-size is for a rank of another launcher; use -n here");
    if (member->local_rank >= *options.local_size) {
      reject("--local-size is {}, but this is local rank {}", *options.local_size,
             member->local_rank);
    }
    member->local_size = options.local_size;
  }
  const Starter starter = choose_starter(options, member.has_value());
  const bool elsewhere = starter != Starter::rankbind;
  if (options.reserve && member && member->started_by(LauncherKind::rankbind)) {
    reject("--reserve would wait for ever: an outer rankbind has given this process its GPUs");
  }
  if (options.reserve && (elsewhere || (member && !request.ranks))) {
    reject("--reserve is for ranks that rankbind starts on this node, not for another launcher's");
  }
  if (elsewhere) return hand_over(options, starter);
  if (!options.hosts.empty() && options.hosts[0].ranks) {
    request.ranks = spread_ranks(options.hosts, request.ranks, 0)[0].ranks;
  }
  if (member && !request.ranks) {
    if (options.torch && !member->size) member->size = number_in(request.environment, "WORLD_SIZE");
    return wrap(options, *member);
  }
  // A rank of ours that launches ranks starts a job of its own, within its share.
  return launch(options,
                member && !member->started_by(LauncherKind::rankbind) ? member : std::nullopt);
}

}  // namespace rankbind
