#include "check/advice.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/format.hpp"
#include "base/text.hpp"

namespace rankbind {

std::string relaunch_command(const RankGpus& gpus, const std::optional<Membership>& member) {
  if (!member || member->started_by(LauncherKind::rankbind)) {
    return gpus.empty() ? "rankbind PROGRAM"
                        : fmt::format("rankbind -g {} --cores per-gpu PROGRAM", gpus[0].gpu->id);
  }
  return std::string(member->launcher.wrapper_form);
}

std::string blame_launcher(const Membership& member, const Environment& environment) {
  const auto choices = split(member.launcher.pins_unless, '|');
  const auto is_set = [&](std::string_view name) { return environment.contains(name); };
  if (!choices.empty() && std::ranges::none_of(choices, is_set)) {
    return "mpirun's default pinning, to a core or a socket, takes no account of GPUs";
  }
  return fmt::format("{} or a wrapper script chose the rank's CPUs", member.launcher.name);
}

Check memory_forbidden(std::string expected) {
  return {Status::unavailable, std::move(expected), "",
          "the system forbids memory policies, as Docker's default seccomp profile does",
          "run the container with --cap-add SYS_NICE"};
}

std::optional<Check> blame_openmp(Check check, const Environment& environment) {
  const auto bind = lower_case(value_of(environment, "OMP_PROC_BIND"));
  if (bind == "false" || (bind.empty() && !environment.contains("OMP_PLACES"))) return std::nullopt;
  check.cause = "OMP_PROC_BIND or OMP_PLACES made OpenMP pin the main thread, and all it starts";
  check.fix = "unset OMP_PROC_BIND OMP_PLACES";
  return check;
}

}  // namespace rankbind
