#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "os/processes.hpp"

namespace rankbind {

/// The id of the process that started this rank, set by rankbind whenever it binds one.
inline constexpr std::string_view launcher_pid_variable = "RANKBIND_LAUNCHER_PID";

enum class LauncherKind { mpi, slurm, torchrun, rankbind };

/// This process's place in a job that a launcher started.
struct Membership {
  std::string_view launcher;
  LauncherKind kind = LauncherKind::mpi;
  int rank = 0;
  std::optional<int> size;
  int local_rank = 0;
  /// Not every launcher says.
  std::optional<int> local_size;
  /// The launcher's process on this node, unless a PID namespace hides it.
  std::optional<Ancestor> launcher_process;

  /// The local size, or else the least that it can be.
  [[nodiscard]] int tasks_here() const { return local_size.value_or(local_rank + 1); }
};

/// The innermost launcher of which a process is a rank. Pure. Throws InputError if that launcher's
/// variables make no sense.
std::optional<Membership> find_membership(const Environment& environment,
                                          const std::vector<Ancestor>& ancestors);

/// The same for this process. With `only_slurm`, other launchers' variables are ignored.
std::optional<Membership> own_membership(const Environment& environment, bool only_slurm = false);

}  // namespace rankbind
