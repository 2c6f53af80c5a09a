#include "check/advice.hpp"

#include "base/environment.hpp"
#include "base/format.hpp"
#include "base/text.hpp"

namespace rankbind {

std::string relaunch_command(const RankGpus& gpus, const std::optional<Membership>& member) {
  if (!member || member->kind == LauncherKind::rankbind) {
    return gpus.empty() ? "rankbind PROGRAM"
                        : fmt::format("rankbind -g {} --cores per-gpu PROGRAM", gpus[0].gpu->id);
  }
  switch (member->kind) {
    case LauncherKind::slurm: return "srun ... rankbind PROGRAM";
    case LauncherKind::torchrun: return "torchrun ... --no-python rankbind python SCRIPT";
    default: return "mpirun ... rankbind PROGRAM";
  }
}

std::string blame_launcher(const Membership& member, const Environment& environment) {
  const bool told_how = environment.contains("OMPI_MCA_hwloc_base_binding_policy") ||
                        environment.contains("OMPI_MCA_orte_rankfile");
  if (member.launcher == "Open MPI" && !told_how) {
    return "mpirun's default pinning, to a core or a socket, takes no account of GPUs";
  }
  return fmt::format("{} or a wrapper script chose the rank's CPUs", member.launcher);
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
