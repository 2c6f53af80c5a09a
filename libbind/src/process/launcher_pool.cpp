#include "process/launcher_pool.hpp"

#include "base/environment.hpp"
#include "base/lists.hpp"
#include "model/slurm.hpp"
#include "plan/cpu_layout.hpp"

namespace rankbind {
namespace {

/// The CPUs that Open MPI's --cpu-set allows. It counts allowed cores or threads in hwloc's order.
CpuSet open_mpi_cpu_set(const Topology& topology, const Membership& member,
                        const Environment& environment) {
  auto list = lookup(environment, "OMPI_MCA_hwloc_base_cpu_set");
  if (!list) list = lookup(environment, "OMPI_MCA_hwloc_base_cpu_list");
  const auto& words = member.launcher_process->arguments;  // Version 5 has it nowhere else.
  for (std::size_t i = 1; !list && i + 1 < words.size(); ++i) {
    if (words[i] == "--cpu-set" || words[i] == "--cpu-list") list = words[i + 1];
  }
  if (!list) return topology.cpus;

  const bool threads = environment.contains("OMPI_MCA_hwloc_base_use_hwthreads_as_cpus") ||
                       contains(words, "--use-hwthread-cpus");
  const auto units = CpuLayout(topology).units(topology.allowed_cpus,
                                               threads ? Granularity::thread : Granularity::core);
  CpuSet cpus;
  for (const int place : IdSet::parse(*list).ids()) {
    if (place < length(units)) cpus |= units[place].cpus;
  }
  return cpus;
}

}  // namespace

std::optional<CpuSet> launcher_pool(const Topology& topology, const Membership& member,
                                    const Environment& environment, const CpuSet& own_cpus) {
  if (member.started_by(LauncherKind::slurm)) {
    // slurmstepd's own mask may be the whole node. Unbound tasks all have the step's.
    return slurm::step_cpus(environment, member.local_size.value_or(1)).value_or(own_cpus);
  }
  if (!member.launcher_process || member.launcher_process->cpus.empty()) return std::nullopt;
  if (!member.launcher.has_cpu_set) return member.launcher_process->cpus;
  return member.launcher_process->cpus & open_mpi_cpu_set(topology, member, environment);
}

}  // namespace rankbind
