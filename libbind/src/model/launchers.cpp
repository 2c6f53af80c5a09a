#include "model/launchers.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "model/slurm.hpp"

namespace rankbind {
namespace {

using Kind = LauncherKind;

struct Launcher {
  std::string_view name;
  LauncherKind kind;
  /// A rank has this variable. The others may be missing; "A|B" means A, or else B.
  std::string_view local_rank;
  std::string_view local_size;
  std::string_view rank;
  std::string_view size;
};

// If the process tree does not show which of two launchers is the inner one, the earlier row wins.
// clang-format off
constexpr std::array<Launcher, 11> launchers{{
    {"torchrun", Kind::torchrun, "LOCAL_RANK", "LOCAL_WORLD_SIZE", "RANK", "WORLD_SIZE"},
    {"MVAPICH2", Kind::mpi, "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE|MPI_LOCALNRANKS",
     "MV2_COMM_WORLD_RANK|PMI_RANK", "MV2_COMM_WORLD_SIZE|PMI_SIZE"},
    {"MVAPICH", Kind::mpi, "MVP_COMM_WORLD_LOCAL_RANK", "MVP_COMM_WORLD_LOCAL_SIZE|MPI_LOCALNRANKS",
     "MVP_COMM_WORLD_RANK|PMI_RANK", "MVP_COMM_WORLD_SIZE|PMI_SIZE"},
    {"Open MPI", Kind::mpi, "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE",
     "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"Hydra", Kind::mpi, "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "PMI_RANK|PMI_ID", "PMI_SIZE"},
    {"PALS", Kind::mpi, "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE|PMI_LOCAL_SIZE", "PALS_RANKID|PMI_RANK",
     "PMI_SIZE"},
    {"jsrun", Kind::mpi, "JSM_NAMESPACE_LOCAL_RANK", "JSM_NAMESPACE_LOCAL_SIZE", "JSM_NAMESPACE_RANK",
     "JSM_NAMESPACE_SIZE"},
    {"Flux", Kind::mpi, "FLUX_TASK_LOCAL_ID", "", "FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
    {"Slurm", Kind::slurm, "SLURM_LOCALID", "", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS|SLURM_NTASKS"},
    {"Cray PMI", Kind::mpi, "PMI_LOCAL_RANK", "PMI_LOCAL_SIZE", "PMI_RANK", "PMI_SIZE"},
    {"rankbind", Kind::rankbind, "RANKBIND_LOCAL_RANK", "RANKBIND_LOCAL_SIZE", "RANKBIND_RANK",
     "RANKBIND_SIZE"},
}};
// clang-format on

bool is_rank_of(const Launcher& launcher, const Environment& environment) {
  if (!environment.contains(launcher.local_rank)) return false;
  switch (launcher.kind) {
    case Kind::slurm: return slurm::is_task(environment);
    // LOCAL_RANK alone is too common a name to trust.
    case Kind::torchrun:
      return environment.contains("TORCHELASTIC_RUN_ID") ||
             (environment.contains("RANK") && environment.contains("LOCAL_WORLD_SIZE"));
    case Kind::rankbind: return environment.contains("RANKBIND_PLAN");
    default: return true;
  }
}

std::optional<int> read_count(const Environment& environment, std::string_view names) {
  for (const auto name : split(names, '|')) {
    const auto text = lookup(environment, name);
    if (!text) continue;
    const auto value = parse_integer(*text);
    if (!value || *value < 0) reject("{}={} is not a non-negative integer", name, quote(*text));
    return value;
  }
  return std::nullopt;
}

/// How far up the launcher's own process is: the first that is not this same rank.
int depth_of(const Launcher& launcher, const Environment& environment,
             const std::vector<Ancestor>& ancestors) {
  const auto same_rank = [&](const Ancestor& ancestor) {
    // A job script may export a variable or two of the same name and value, but not all.
    const auto same = [&](std::string_view names) {
      return std::ranges::all_of(split(names, '|'), [&](std::string_view name) {
        return lookup(ancestor.environment, name) == lookup(environment, name);
      });
    };
    return is_rank_of(launcher, ancestor.environment) && same(launcher.local_rank) &&
           same(launcher.local_size) && (launcher.kind != Kind::slurm || same("SLURM_STEP_ID"));
  };
  return static_cast<int>(std::ranges::find_if_not(ancestors, same_rank) - ancestors.begin());
}

/// Lower is further in. At one depth, what we know of the process there settles it.
std::tuple<int, int> nesting(const Launcher& launcher, const Environment& environment,
                             const std::vector<Ancestor>& ancestors) {
  const int depth = depth_of(launcher, environment, ancestors);
  if (launcher.kind == Kind::rankbind) {
    const auto pid = number_in(environment, launcher_pid_variable);
    const auto found = std::ranges::find(ancestors, pid.value_or(0), &Ancestor::pid);
    if (found != ancestors.end()) return {found - ancestors.begin(), 0};
    return {length(ancestors), 2};
  }
  const bool named = launcher.kind == Kind::slurm && depth < length(ancestors) &&
                     ancestors[depth].name == "slurmstepd";
  return {depth, named ? 1 : 2};
}

Membership read_membership(const Launcher& launcher, const Environment& environment) {
  Membership member;
  member.launcher = launcher.name;
  member.kind = launcher.kind;
  member.local_rank = read_count(environment, launcher.local_rank).value();
  member.rank = read_count(environment, launcher.rank).value_or(member.local_rank);
  member.size = read_count(environment, launcher.size);
  member.local_size = launcher.kind == Kind::slurm ? slurm::tasks_on_node(environment)
                                                   : read_count(environment, launcher.local_size);
  if (member.local_size && member.local_rank >= *member.local_size) {
    reject("{}={} is not below the {} that {} has on this node", launcher.local_rank,
           member.local_rank, count_of(*member.local_size, "rank"), launcher.name);
  }
  // Flux gives no local size, and spreads ranks evenly unless it is told otherwise.
  if (launcher.name == "Flux" && member.size) {
    const int nodes = std::max(read_count(environment, "FLUX_JOB_NNODES").value_or(1), 1);
    member.local_size = (*member.size - 1) / nodes + 1;
  }
  return member;
}

/// `srun --pty bash` is a task, but what is typed into it is not.
bool is_in_interactive_shell(const Membership& member, const Environment& environment) {
  return member.kind == Kind::slurm && member.size == 1 && environment.contains("SLURM_PTY_PORT") &&
         lookup(environment, "SLURM_TASK_PID") != std::to_string(getpid());
}

}  // namespace

std::optional<Membership> find_membership(const Environment& environment,
                                          const std::vector<Ancestor>& ancestors) {
  const Launcher* inner = nullptr;
  std::tuple<int, int> inner_nesting;
  for (const Launcher& launcher : launchers) {
    if (!is_rank_of(launcher, environment)) continue;
    const auto place = nesting(launcher, environment, ancestors);
    if (inner == nullptr || place < inner_nesting) {
      inner = &launcher;
      inner_nesting = place;
    }
  }
  if (inner == nullptr) return std::nullopt;
  Membership member = read_membership(*inner, environment);
  if (const int depth = std::get<0>(inner_nesting); depth < length(ancestors)) {
    member.launcher_process = ancestors[depth];
  }
  return member;
}

std::optional<Membership> own_membership(const Environment& environment, bool only_slurm) {
  if (only_slurm) {
    Environment only = environment;
    std::erase_if(only, [](const auto& entry) { return !entry.first.starts_with("SLURM_"); });
    return find_membership(only, read_ancestors());
  }
  const auto is_no_rank = [](const Environment& variables) {
    return std::ranges::none_of(launchers,
                                [&](const Launcher& one) { return is_rank_of(one, variables); });
  };
  if (is_no_rank(environment)) return std::nullopt;
  auto member = find_membership(environment, read_lineage(getppid(), [&](const Ancestor& above) {
                                  return is_no_rank(above.environment);
                                }));
  return member && !is_in_interactive_shell(*member, environment) ? member : std::nullopt;
}

}  // namespace rankbind
