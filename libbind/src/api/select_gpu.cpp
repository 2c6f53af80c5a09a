#include "api/select_gpu.hpp"

#include <array>
#include <mutex>

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "discover/discover.hpp"
#include "os/kernel.hpp"
#include "plan/cpu_layout.hpp"
#include "plan/rank_environment.hpp"
#include "process/launcher_pool.hpp"

namespace rankbind {
namespace {

[[maybe_unused]] const CpuSet& at_load = initial_cpus();

/// What this process's own calls have done to it.
struct History {
  std::mutex mutex;
  std::optional<CpuSet> pool_before_bind;
  Environment before_bind_rank;
  RankPlan share;
} history;

const Gpu& first_in_mask(const Topology& topology, const Environment& environment) {
  const auto mask = first_mask_entry(topology, environment);
  if (!mask) reject("no GPU ID specified, and no GPU mask such as CUDA_VISIBLE_DEVICES names one");
  VisibleGpus visible;
  try {
    visible = visible_gpus(topology, environment);
  } catch (const InputError& error) {
    visible.fault = error.what();
  }
  if (visible.devices.empty()) {
    const auto why = visible.fault.empty() ? "it shows no GPU of this node" : visible.fault;
    reject("the GPU mask's first entry, {}, is not a valid GPU ID: {}", quote(*mask), why);
  }
  // Where rankbind shows a rank every GPU, this says which is its own.
  const int own = number_in(environment, "RANKBIND_DEVICE").value_or(0);
  return *visible.devices[own > 0 && own < length(visible.devices) ? own : 0].gpu;
}

CpuSet usable_near(const Topology& topology, const Gpu& gpu, const Environment& environment) {
  const CpuSet near = gpu.locality.cpus & topology.allowed_cpus;
  const auto member = own_membership(environment_before_bind_rank());
  if (member && member->kind != LauncherKind::rankbind) {
    return near &
           launcher_pool(topology, *member, environment, initial_cpus()).value_or(initial_cpus());
  }
  // A parent that bound itself elsewhere must not hold us there, but a scheduler may.
  const bool confined = near.intersects(initial_cpus()) || environment.contains("SLURM_JOB_ID");
  return confined ? near & initial_cpus() : near;
}

}  // namespace

const CpuSet& initial_cpus() {
  static const CpuSet cpus = kernel::affinity();
  return cpus;
}

CpuSet own_pool() {
  const std::lock_guard lock(history.mutex);
  return history.pool_before_bind.value_or(kernel::affinity());
}

void note_bind(const CpuSet& pool) {
  const std::lock_guard lock(history.mutex);
  history.pool_before_bind = pool;
}

Environment environment_before_bind_rank() {
  const std::lock_guard lock(history.mutex);
  Environment environment = current_environment();
  const auto put_back = [&](const std::string& name, const std::optional<std::string>& ours) {
    if (lookup(environment, name) != ours) return;
    environment.erase(name);
    if (const auto before = lookup(history.before_bind_rank, name)) environment[name] = *before;
  };
  for (const auto& [name, value] : history.share.env) put_back(name, value);
  for (const auto& name : history.share.unset) put_back(name, std::nullopt);
  return environment;
}

void note_bind_rank(const Environment& before, const RankPlan& rank) {
  const std::lock_guard lock(history.mutex);
  history.pool_before_bind.reset();
  history.before_bind_rank = before;
  history.share = rank;
}

Topology describe_machine(const Environment& environment, std::optional<Vendor> vendor) {
  const std::string file = value_of(environment, topology_variable);
  return discover(Discovery{.file = file,
                            .environment = environment,
                            .vendor = vendor,
                            .may_be_elsewhere = true})
      .topology;
}

int physical_index(const Topology& topology, const Gpu& gpu) {
  return topology.vendor == Vendor::nvidia ? gpu.mask_index.value() : gpu.id;
}

const Gpu& select_gpu(const Topology& topology, const Environment& environment,
                      std::optional<int> index) {
  if (!index) return first_in_mask(topology, environment);
  if (*index < 0) reject("a GPU ID must be a non-negative integer, not {}", *index);
  IdSet known;
  for (const Gpu* gpu : usable_gpus(topology)) {
    if (physical_index(topology, *gpu) == index) return *gpu;
    known.insert(physical_index(topology, *gpu));
  }
  reject("GPU {} was not found; {}", *index,
         known.empty() ? "this process has no GPU" : "this process has GPUs " + known.str());
}

std::optional<std::string> first_mask_entry(const Topology& topology,
                                            const Environment& environment) {
  constexpr std::array<std::pair<Vendor, const char*>, 5> masks{
      {{Vendor::nvidia, "CUDA_VISIBLE_DEVICES"},
       {Vendor::amd, "ROCR_VISIBLE_DEVICES"},
       {Vendor::amd, "HIP_VISIBLE_DEVICES"},
       {Vendor::amd, "CUDA_VISIBLE_DEVICES"},
       {Vendor::intel, "ZE_AFFINITY_MASK"}}};
  for (const auto& [vendor, name] : masks) {
    const std::string mask = value_of(environment, name);
    if (trim(mask).empty() || (vendor != topology.vendor && !topology.gpus.empty())) continue;
    return std::string(split(mask, ',')[0]);
  }
  return std::nullopt;
}

RankPlan everything_near(const Topology& topology, const Gpu& gpu, const Environment& environment) {
  RankPlan near;
  near.gpus = {{gpu.id, gpu.pci, gpu.uuid}};
  near.cpus = usable_near(topology, gpu, environment);
  near.cores = CpuLayout(topology).cores_of(near.cpus).size();
  near.numa_nodes = home_nodes(topology, near.cpus.empty() ? gpu.locality.cpus : near.cpus) &
                    topology.allowed_nodes;
  const Nics nics = nearest_nics(topology, candidate_nics(topology, {}).nics, gpu.locality).nics;
  near.nics = names_of(nics);
  if (!nics.empty()) near.env.emplace(ucx_variable, ucx_devices(topology, nics));
  return near;
}

}  // namespace rankbind
