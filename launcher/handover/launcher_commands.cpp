#include "handover/launcher_commands.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "base/messages.hpp"
#include "base/program.hpp"
#include "model/slurm.hpp"
#include "os/files.hpp"

namespace rankbind {
namespace {

MpiFamily family_of_mpirun(const std::string& path) {
  const auto file = std::filesystem::canonical(path);
  if (file.filename().native().find("hydra") != std::string::npos) return MpiFamily::mpich;
  // Intel's mpirun is a script beside its Hydra.
  const auto beside = [&](const char* name) { return path_exists(file.parent_path() / name); };
  return beside("mpiexec.hydra") && !beside("ompi_info") ? MpiFamily::mpich : MpiFamily::open_mpi;
}

/// The first mpirun on PATH that suits the family.
LauncherCommand find_mpirun(MpiFamily family, const Environment& environment) {
  for (const char* name : {"mpirun", "mpirun.openmpi", "mpiexec.hydra"}) {
    const auto path = search_path(name, environment);
    if (!path) continue;
    const MpiFamily serves = family_of_mpirun(*path);
    if (family == MpiFamily::unknown || family == serves) return {{name}, serves};
  }
  return {};
}

bool srun_has_pmix() {
  const std::unique_ptr<FILE, int (*)(FILE*)> list(popen("srun --mpi=list 2>&1", "re"), pclose);
  std::array<char, 4096> text{};
  const auto size = list ? std::fread(text.data(), 1, text.size(), list.get()) : 0;
  return std::string_view(text.data(), size).find("pmix") != std::string_view::npos;
}

/// For a program that may load MPI later, the mpirun on PATH shows which MPI the user has set up.
MpiFamily family_for_srun(MpiFamily family, const Environment& environment) {
  if (family != MpiFamily::unknown) return family;
  const bool mpich = find_mpirun(family, environment).serves == MpiFamily::mpich;
  return mpich || !srun_has_pmix() ? MpiFamily::mpich : MpiFamily::open_mpi;
}

/// SLURM_MPI_TYPE stands, unless it is a common plug-in that may not suit an MPI that we know.
bool site_has_chosen(MpiFamily family, const Environment& environment) {
  const auto type = lookup(environment, "SLURM_MPI_TYPE");
  if (!type || family == MpiFamily::unknown) return type.has_value();
  return type != "none" && !type->starts_with(family == MpiFamily::mpich ? "pmix" : "pmi2");
}

/// Fits `each` tasks into the allocation's CPUs on a node, which were sized for other tasks.
void fit_to_cpus(Words& words, int each, const Environment& environment) {
  constexpr std::string_view name = "SLURM_JOB_CPUS_PER_NODE";
  const auto counts = slurm::expand_counts(name, value_of(environment, name));
  if (counts.empty()) return;
  const int cpus = std::ranges::min(counts);
  if (each > cpus) words.emplace_back("--overcommit");
  if (environment.contains("SLURM_CPUS_PER_TASK")) {
    words.push_back(fmt::format("--cpus-per-task={}", std::max(cpus / each, 1)));
  }
}

Words task_count(const Request& request, const Environment& environment,
                 const std::function<int()>& ranks_per_node) {
  const int nodes = slurm::allocated_nodes(environment);
  if (request.ranks) {
    Words words{fmt::format("--nodes={}", std::min(nodes, *request.ranks)),
                fmt::format("--ntasks={}", *request.ranks)};
    const int each = (*request.ranks - 1) / nodes + 1;
    if (environment.contains("SLURM_NTASKS_PER_NODE")) {
      words.push_back(fmt::format("--ntasks-per-node={}", each));
    }
    fit_to_cpus(words, each, environment);
    return words;
  }
  // sbatch --ntasks-per-node=1 usually means "one launcher for each node", not one rank.
  const auto number = [&](const char* name) {
    const std::string text = value_of(environment, name);
    return parse_integer(text.substr(text.rfind(':') + 1)).value_or(0);  // "a100:4"
  };
  if (number("SLURM_NTASKS") > nodes) return {};
  const int gpus = std::max(number("SLURM_GPUS_ON_NODE"), number("SLURM_GPUS_PER_NODE"));
  const int each = gpus > 0 && request.gpus.empty() ? std::max(gpus / request.gpus_per_rank, 1)
                                                    : ranks_per_node();
  Words words{fmt::format("--ntasks={}", each * nodes), fmt::format("--ntasks-per-node={}", each)};
  fit_to_cpus(words, each, environment);
  return words;
}

}  // namespace

LauncherCommand mpirun_command(const Hosts& hosts, MpiFamily family,
                               const Environment& environment) {
  LauncherCommand launcher = find_mpirun(family, environment);
  if (launcher.command.empty()) {
    throw Failure(exit_status::not_found,
                  fmt::format("{} starts ranks on other hosts, and is not on PATH",
                              family == MpiFamily::mpich ? "MPICH's mpirun" : "Open MPI's mpirun"));
  }
  long long total = 0;
  Words entries;
  for (const auto& [name, ranks] : hosts) {
    total += ranks.value();
    entries.push_back(fmt::format("{}:{}", name, *ranks));
  }
  const std::string list = join(entries);
  if (const auto longest = 32 * sysconf(_SC_PAGESIZE); std::ssize(list) >= longest) {
    reject(
        "the list of hosts is longer than the kernel's limit of {} KiB for one argument; use "
        "'mpirun --hostfile FILE rankbind PROGRAM'",
        longest >> 10);
  }
  Words& command = launcher.command;
  if (launcher.serves == MpiFamily::mpich) {
    command.insert(command.end(), {"-bind-to", "none", "-hosts", list});
  } else {
    if (geteuid() == 0) command.emplace_back("--allow-run-as-root");
    command.insert(command.end(), {"--bind-to", "none", "--map-by", "slot", "-H", list});
  }
  command.insert(command.end(), {"-np", std::to_string(total)});
  return launcher;
}

LauncherCommand srun_command(const Request& request, const HandOverOptions& options,
                             MpiFamily family, const Environment& environment,
                             const std::function<int()>& ranks_per_node) {
  LauncherCommand launcher{{"srun"}};
  Words& command = launcher.command;
  if (options.mpi == MpiMode::none) {
    command.emplace_back("--mpi=none");
  } else if (options.mpi != MpiMode::automatic || !site_has_chosen(family, environment)) {
    launcher.serves = family_for_srun(family, environment);
    command.emplace_back(launcher.serves == MpiFamily::mpich ? "--mpi=pmi2" : "--mpi=pmix");
  }
  for (auto& word : task_count(request, environment, ranks_per_node)) {
    command.push_back(std::move(word));
  }
  command.emplace_back("--cpu-bind=none");
  // A device cgroup for each task would break CUDA IPC between ranks.
  if (environment.contains("SLURM_GPUS_PER_TASK")) command.emplace_back("--gpu-bind=none");
  command.push_back(fmt::format("--kill-on-bad-exit={}", options.keep_going ? 0 : 1));
  command.emplace_back("--input=0");
  return launcher;
}

}  // namespace rankbind
