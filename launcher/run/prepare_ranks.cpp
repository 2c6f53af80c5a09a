#include <unistd.h>

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/messages.hpp"
#include "plan/rank_environment.hpp"
#include "render/plan_text.hpp"
#include "run/local_ranks.hpp"
#include "run/prefix.hpp"
#include "wireup/torch.hpp"

namespace rankbind {
namespace {

std::string locate(const Program& program, const ProgramOptions& options,
                   const Environment& environment) {
  const std::string& name = program.command.front();
  const auto look_in = [&](const Words& directories) {
    return directories.empty() ? std::nullopt
                               : search_path(name, {{"PATH", join(directories, ":")}});
  };
  auto path = look_in(options.look_first);
  if (!path) path = search_path(name, environment);
  if (!path) path = look_in(options.look_last);
  if (!path && !program.directory.empty()) path = look_in({program.directory});
  if (!path) path = find_program(name, environment);
  return program.directory.empty() ? *path : std::filesystem::absolute(*path).native();
}

Child prepare_program(const Program& program, const ProgramOptions& options,
                      Environment environment) {
  if (!program.directory.empty()) {
    std::error_code error;
    if (!std::filesystem::is_directory(program.directory, error) ||
        access(program.directory.c_str(), X_OK) != 0) {
      reject("--wdir: {} is not a directory that can be entered on {}", quote(program.directory),
             host_name());
    }
    environment["PWD"] = program.directory;
  }
  auto path = locate(program, options, environment);
  return {.path = std::move(path),
          .arguments = program.command,
          .environment = std::move(environment),
          .directory = program.directory};
}

/// Which of several programs has the rank.
int program_with(const std::vector<ProgramRanks>& several, int rank) {
  int number = 0;
  for (; number + 1 < length(several) && rank >= several[number].ranks; ++number) {
    rank -= several[number].ranks;
  }
  return number;
}

std::optional<NodePlace> known_node(const ProgramOptions& options,
                                    const std::optional<Membership>& outer,
                                    const Environment& environment) {
  if (!outer) return NodePlace{};
  if (!options.ranks_on_nodes.empty()) return place_of_node(options.ranks_on_nodes, outer->rank);
  const auto index = number_in(environment, "SLURM_NODEID");
  const auto count = number_in(environment, "SLURM_STEP_NUM_NODES");
  // With a task on each node, --nnodes and --node-rank may have numbered the tasks anew.
  const bool is_renumbered = number_in(environment, "SLURM_STEP_NUM_TASKS") == count;
  if (!outer->started_by(LauncherKind::slurm) || !index || !count || is_renumbered) {
    return std::nullopt;
  }
  return NodePlace{*index, *count};
}

}  // namespace

LocalRanks prepare_ranks(const Placement& placement, const ProgramOptions& options,
                         const RrunOptions& rrun, std::vector<RankPlan> ranks,
                         const std::optional<Membership>& outer) {
  LocalRanks local{.ranks = std::move(ranks), .explains_itself = options.is_probe};
  Environment common = placement.environment_for_programs();
  if (options.torch) set_torch_job(common, outer);
  const auto node = known_node(options, outer, common);
  if (!rrun.enabled) remove_rrun_variables(common);
  if (!options.is_probe) local.prefix = options.prefix;
  check_prefix(local.prefix, local.ranks, common);

  // A wrapped rank prepares only its own program: the others may not exist on this node.
  const auto& several = placement.request.programs;
  int previous = -1;
  for (RankPlan& rank : local.ranks) {
    const int number = program_with(several, rank.rank);
    if (std::exchange(previous, number) != number) {
      Environment environment = several.empty()
                                    ? std::exchange(common, {})
                                    : environment_of({.env = several[number].variables}, common);
      local.programs.push_back(
          prepare_program(options.programs.at(number), options, std::move(environment)));
    }
    local.program_of.push_back(length(local.programs) - 1);
    if (options.torch) set_torch_rank(rank, node, placement.request.environment);
    if (!rrun.enabled) remove_rrun_variables(rank.env);
    if (options.verbose) {
      say(fmt::format("rank {} on {}: {}", rank.rank, host_name(), rank_summary(rank)));
    }
  }
  return local;
}

}  // namespace rankbind
