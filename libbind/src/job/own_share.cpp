#include "job/own_share.hpp"

#include <algorithm>
#include <limits>

#include "job/slurm.hpp"
#include "plan/planner.hpp"
#include "support/environment.hpp"
#include "support/errors.hpp"
#include "support/lists.hpp"
#include "support/text.hpp"
#include "topology/vendors.hpp"

namespace rankbind {
namespace {

using Gpus = std::vector<const Gpu*>;

/// The CPUs that Open MPI's --cpu-set allows. It counts allowed cores, or threads, in hwloc's
/// order.
CpuSet open_mpi_cpu_set(const Topology& topology, const Membership& member,
                        const Environment& environment) {
  auto list = lookup(environment, "OMPI_MCA_hwloc_base_cpu_set");
  if (!list) list = lookup(environment, "OMPI_MCA_hwloc_base_cpu_list");
  const auto& words = member.starter->arguments;  // Version 5 has it nowhere else.
  for (std::size_t i = 1; !list && i + 1 < words.size(); ++i) {
    if (words[i] == "--cpu-set" || words[i] == "--cpu-list") list = words[i + 1];
  }
  if (!list) return topology.cpus;

  const bool threads = environment.contains("OMPI_MCA_hwloc_base_use_hwthreads_as_cpus") ||
                       contains(words, "--use-hwthread-cpus");
  const auto units =
      CpuLayout(topology).units(topology.allowed_cpus, threads ? Grain::thread : Grain::core);
  CpuSet cpus;
  for (const int place : IdSet::parse(*list).ids()) {
    if (place < length(units)) cpus |= units[place].cpus;
  }
  return cpus;
}

/// Whether the launcher itself had our GPU mask, or was told it, so that every rank has the same.
bool mask_is_common(const Topology& topology, const Membership& member,
                    const Environment& environment) {
  if (!member.starter) return false;
  std::vector<std::string> names{std::string(traits(topology.vendor).mask)};
  if (topology.vendor == Vendor::amd) {
    names.insert(names.end(), {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"});
  }
  return std::ranges::all_of(names, [&](const std::string& name) {
    const auto value = lookup(environment, name);
    const auto& words = member.starter->arguments;
    const std::vector pair{name, value.value_or("")};
    return lookup(member.starter->environment, name) == value || contains(words, join(pair, "=")) ||
           std::search(words.begin(), words.end(), pair.begin(), pair.end()) != words.end();
  });
}

/// How many GPUs the Slurm step has on this node, or 0 if it does not say.
int step_gpu_count(const Membership& member, const Environment& environment) {
  return member.kind == LauncherKind::slurm ? slurm::step_gpu_count(environment) : 0;
}

/// The GPUs to take as busy, chosen alike by every rank. Empty if no choice keeps the ranks apart,
/// and each must make do with its local rank's part of its GPU's cores.
Gpus busy_gpus(const Topology& topology, const std::vector<Device>& visible,
               const Membership& member, const Request& request) {
  const auto gpus_where = [&](auto test) {
    Gpus gpus;
    for (const Gpu& gpu : topology.gpus) {
      if (test(gpu)) gpus.push_back(&gpu);
    }
    return gpus;
  };
  const auto holds_ours = [&](const Gpus& gpus) {
    return std::ranges::all_of(visible, [&](const Device& one) { return contains(gpus, one.gpu); });
  };
  Gpus all = gpus_where([](const Gpu&) { return true; });
  const int count = step_gpu_count(member, request.environment);
  if (count == 0 || count >= length(all)) return all;

  const IdSet listed = slurm::step_gpus(request.environment);
  Gpus step =
      gpus_where([&](const Gpu& gpu) { return listed.contains(gpu.minor.value_or(gpu.id)); });
  if (length(step) == count && holds_ours(step)) return step;

  // Under --gpus-per-task the list has only our own. The others are most likely near the step's
  // CPUs.
  const Gpus near =
      gpus_where([&](const Gpu& gpu) { return gpu.locality.cpus.intersects(*request.pool); });
  const Gpus& guess = length(near) >= count && holds_ours(near) ? near : all;
  const int cores = CpuLayout(topology).cores_of(*request.pool & topology.allowed_cpus).size();
  return request.ranks.value_or(1) * length(visible) <= count && cores >= length(guess) ? guess
                                                                                        : Gpus();
}

struct SeatGuess {
  Seat seat;
  /// Whether the rank's GPU is the one that a usual mapping of ranks to GPUs would give it.
  bool usual = true;
};

SeatGuess find_seat(Gpus busy, const std::vector<Device>& visible, int rank, int ranks,
                    Mapping mapping) {
  // Nothing says how the ranks are spread over one GPU's partitions.
  if (!visible[0].part.empty()) return {{std::move(busy), ranks, rank}};
  const int teams = std::max(length(busy) / length(visible), 1);
  const int each = (ranks - 1) / teams + 1;
  const auto team = (std::ranges::find(busy, visible[0].gpu) - busy.begin()) / length(visible);
  // Sites whose GPU 0 is on the last socket count backwards.
  const auto fits = [&](int place) {
    return team == place || (ranks >= teams && team == teams - 1 - place);
  };
  const bool fits_cyclic = fits(rank % teams);
  const bool fits_block = fits(rank / each);
  const bool certain = each == 1 || fits_cyclic != fits_block || rank / teams == rank % each;
  const bool forward = team == (mapping == Mapping::cyclic ? rank % teams : rank / each);
  const bool cyclic = fits_cyclic == fits_block ? mapping == Mapping::cyclic : fits_cyclic;
  return {{std::move(busy), each, cyclic ? rank / teams : rank % each},
          (fits_cyclic || fits_block) && (certain || forward)};
}

/// A mask that was set below the launcher may be one for all ranks, or each rank's own.
bool could_be_own_gpus(const Topology& topology, const std::vector<Device>& visible,
                       const Membership& member, const Request& request) {
  return member.kind == LauncherKind::mpi &&
         length(visible) * request.ranks.value_or(1) <= length(topology.gpus) &&
         !mask_is_common(topology, member, request.environment);
}

int ranks_of(int tasks, int each) {
  const auto ranks = static_cast<long long>(tasks) * each;
  if (ranks > std::numeric_limits<int>::max() / 2) reject("{} ranks are too many", ranks);
  return static_cast<int>(ranks);
}

}  // namespace

std::optional<CpuSet> launchers_pool(const Topology& topology, const Membership& member,
                                     const Environment& environment, const CpuSet& own_cpus) {
  if (member.kind == LauncherKind::slurm) {
    // slurmstepd's own mask may be the whole node. Unbound tasks all have the step's.
    return slurm::step_cpus(environment, member.local_size.value_or(1)).value_or(own_cpus);
  }
  if (!member.starter || member.starter->cpus.empty()) return std::nullopt;
  if (member.launcher != "Open MPI") return member.starter->cpus;
  return member.starter->cpus & open_mpi_cpu_set(topology, member, environment);
}

bool shown_own_gpus(const Topology& topology, const std::vector<Device>& visible,
                    const Membership& member, const Environment& environment, int gpus_per_rank) {
  if (const int count = step_gpu_count(member, environment); count > 0)
    return length(visible) < count;
  return length(visible) == gpus_per_rank && !mask_is_common(topology, member, environment);
}

OwnShare plan_own_share(const Topology& topology, Request request, const Membership& member,
                        const CpuSet& own_cpus) {
  std::vector<std::string> warnings;
  const auto pool = launchers_pool(topology, member, request.environment, own_cpus);
  request.pool = pool.value_or(own_cpus);
  if (!pool && !own_cpus.includes(topology.allowed_cpus)) {
    warnings.push_back(fmt::format(
        "{}'s process is not visible from here, so each rank can use only a share of the CPUs that "
        "it was given; turn the launcher's own binding off",
        member.launcher));
  }
  if (!request.visible && member.kind == LauncherKind::torchrun) request.visible = Visibility::all;
  if (!request.ranks) request.ranks = member.local_size;
  request.first_rank = member.rank - member.local_rank;
  request.world_size = member.size;

  const Planner planner(topology, request);
  if (member.local_rank >= planner.ranks()) {
    reject(
        "this is local rank {}, but {} does not say how many ranks this node has; give the "
        "number with --local-size",
        member.local_rank, member.launcher);
  }
  if (!request.ranks) {
    warnings.push_back(
        fmt::format("{} does not say how many ranks this node has; assuming {} (see --local-size)",
                    member.launcher, planner.ranks()));
  }
  warnings.insert(warnings.end(), planner.warnings().begin(), planner.warnings().end());

  const auto visible = visible_gpus(topology, request.environment).devices;
  const int rank = member.local_rank;
  if (planner.ranks() == 1 || visible.empty() || !request.gpus.empty() ||
      topology.gpus.size() == 1) {
    return {planner.one_rank(rank), warnings};
  }
  if (!shown_own_gpus(topology, visible, member, request.environment, request.gpus_per_rank)) {
    if (could_be_own_gpus(topology, visible, member, request)) {
      warnings.push_back(fmt::format(
          "the mask for {} is taken to be every rank's, and is divided among them; if each rank "
          "has its own, add --gpus-per-rank {}",
          describe(visible), visible.size()));
    }
    return {planner.one_rank(rank), warnings};
  }

  Gpus busy = busy_gpus(topology, visible, member, request);
  if (busy.empty()) {
    for (const Device& device : visible) append_unique(busy, device.gpu);
    return {planner.one_rank(rank, {busy, planner.ranks(), rank}), warnings};
  }
  const auto [seat, usual] =
      find_seat(std::move(busy), visible, rank, planner.ranks(), request.mapping);
  OwnShare own{planner.one_rank(rank, seat), warnings};
  // Slurm gives two tasks one GPU only if there are too few.
  if (!usual && (step_gpu_count(member, request.environment) == 0 || seat.ranks_per_gpu > 1)) {
    own.plan.warnings.push_back(fmt::format(
        "it is shown only {} and cannot see which other ranks are, so it may share their cores; to "
        "be sure, leave the mask to rankbind and give the GPUs in rank order with --gpus",
        describe(visible)));
  }
  return own;
}

void number_across_tasks(Request& request, const Membership& task) {
  request.first_rank = ranks_of(task.rank, request.ranks.value());
  request.world_size = ranks_of(task.size.value_or(task.rank + 1), *request.ranks);
}

Plan plan_for_task(const Topology& topology, Request request, const Membership& task,
                   const CpuSet& own_cpus) {
  number_across_tasks(request, task);
  request.pool = launchers_pool(topology, task, request.environment, own_cpus).value_or(own_cpus);
  const int each = *request.ranks;
  const int tasks_here = task.local_size.value_or(task.local_rank + 1);
  const auto visible = visible_gpus(topology, request.environment).devices;
  if (tasks_here > 1 && !visible.empty() &&
      shown_own_gpus(topology, visible, task, request.environment)) {
    const Request whole_task{.environment = request.environment};
    request.pool = plan_own_share(topology, whole_task, task, own_cpus).plan.cpus;
    return plan(topology, request);
  }
  const int first = ranks_of(task.local_rank, each);
  request.ranks = ranks_of(tasks_here, each);
  request.first_rank -= first;
  Plan node = plan(topology, request);
  node.ranks = {node.ranks.begin() + first, node.ranks.begin() + first + each};
  return node;
}

}  // namespace rankbind
