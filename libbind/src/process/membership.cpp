#include "process/membership.hpp"

#include <unistd.h>

#include "base/environment.hpp"
#include "model/slurm.hpp"
#include "os/processes.hpp"
#include "os/scontrol.hpp"

namespace rankbind {
namespace {

/// `srun --pty bash` is a task, but what is typed into it is not.
bool is_in_interactive_shell(const Membership& member, const Environment& environment) {
  return member.started_by(LauncherKind::slurm) && member.size == 1 &&
         environment.contains("SLURM_PTY_PORT") &&
         lookup(environment, "SLURM_TASK_PID") != std::to_string(getpid());
}

}  // namespace

std::optional<Membership> own_membership(const Environment& environment, bool only_slurm) {
  if (only_slurm) {
    Environment only = environment;
    std::erase_if(only, [](const auto& entry) { return !entry.first.starts_with("SLURM_"); });
    return find_membership(only, read_ancestors());
  }
  if (!is_rank_of_any_launcher(environment)) return std::nullopt;
  const auto is_no_rank = [](const Ancestor& one) {
    return !is_rank_of_any_launcher(one.environment);
  };
  auto member = find_membership(environment, read_lineage(getppid(), is_no_rank));
  return member && !is_in_interactive_shell(*member, environment) ? member : std::nullopt;
}

int unbound_gpus_per_task(const Membership& member, const Environment& environment) {
  if (!member.started_by(LauncherKind::slurm)) return 1;
  const int most = slurm::step_gpu_count(environment) / member.tasks_here();
  const std::string binding = value_of(environment, "SLURMD_TRES_BIND");
  // A task that Slurm bound is shown only its own GPUs, and takes them all.
  if (most < 2 || (member.tasks_here() > 1 && !binding.empty() && !binding.ends_with("none"))) {
    return 1;
  }
  int each = slurm::gpus_per_task(environment);
  // Before 23.11, srun's own option leaves no variable, and no binding for a task that is alone.
  if (each == 0 && (member.tasks_here() == 1 || !binding.empty())) {
    each = slurm::ask_for_gpus_per_task(environment);
  }
  return std::clamp(each, 1, most);
}

std::optional<Membership> effective_membership(Environment environment,
                                               const MembershipFinder& find) {
  auto inner = find(environment);
  if (!inner || !inner->started_by(LauncherKind::rankbind)) return inner;
  environment.erase(std::string(plan_variable));
  auto outer = find(environment);
  const bool only_wraps = outer && outer->rank == inner->rank && inner->local_size > 1 &&
                          outer->local_size == inner->local_size;
  return only_wraps ? outer : inner;
}

}  // namespace rankbind
