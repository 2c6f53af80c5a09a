#include "discover/allocation.hpp"

#include "base/environment.hpp"
#include "base/lists.hpp"
#include "model/queries.hpp"
#include "model/slurm.hpp"
#include "model/vendors.hpp"
#include "os/files.hpp"
#include "os/scontrol.hpp"

namespace rankbind {
namespace {

/// This spares the controller a call from every rank, at sites that give out only whole nodes.
bool slurm_may_manage_gpus(const Environment& environment) {
  const auto settings = lower_case(kernel_text(value_of(environment, "SLURM_CONF")));
  return std::ranges::any_of(split(settings, '\n'), [](std::string_view line) {
    return line.starts_with("grestypes") || line.starts_with("include");
  });
}

/// Slurm's numbers for the job's GPUs here, or nothing if it has all `usable`, or Slurm cannot say.
std::optional<IdSet> granted_numbers(const Environment& environment, int usable) {
  const bool is_task = slurm::is_task(environment);
  const IdSet batch = slurm::batch_node_gpus(environment);
  if (IdSet own = is_task ? slurm::step_gpus(environment) : batch; !own.empty()) return own;

  // A step that names no GPUs in an exclusive job has no variables of its own.
  const auto on_node = number_in(environment, "SLURM_GPUS_ON_NODE");
  const bool is_heterogeneous = environment.contains("SLURM_HET_SIZE");
  const int count = on_node.value_or(is_heterogeneous ? 0 : batch.size());
  if (count >= usable || (count == 0 && !slurm_may_manage_gpus(environment))) return std::nullopt;
  const auto job = slurm::ask_for_job(environment, true);
  if (!job || job->shares_gpus) return std::nullopt;
  const std::string name = value_of(environment, "SLURMD_NODENAME");
  IdSet gpus;
  for (const slurm::JobNode& node : job->nodes) {
    if (node.name == name) gpus |= node.gpus;
  }
  if (gpus.empty() && !slurm::ask_if_gpus_are_managed(name)) return std::nullopt;
  // Outside an exclusive job, such a step has asked for none.
  return is_task && !on_node && gpus.size() < usable ? IdSet() : gpus;
}

/// Under a device cgroup Slurm counts the job's GPUs from 0 in every mask. A driver would have told
/// us of the cgroup, but a topology file cannot.
bool masks_are_renumbered(const Topology& topology, const Environment& environment,
                          const IdSet& granted) {
  const auto shows = [&](const IdSet& numbers) {
    Words entries;
    for (const int number : numbers.ids()) entries.push_back(std::to_string(number));
    return [&, list = join(entries)](auto& name) { return lookup(environment, name) == list; };
  };
  return !granted.empty() && !topology.gpus[0].minor &&
         shows(IdSet::range(0, granted.size() - 1))(traits(topology.vendor).mask.variable) &&
         std::ranges::none_of(mask_variables(), shows(granted));
}

}  // namespace

std::optional<IdSet> allocated_gpus(const Topology& topology, const Environment& inherited) {
  if (!inherited.contains("SLURM_JOB_ID") || !inherited.contains("SLURMD_NODENAME")) return {};
  Environment environment = inherited;
  const Gpus usable = usable_gpus(topology);
  // Slurm may count partitions or cards where we count whole GPUs or tiles.
  const auto is_partitioned = [](const Gpu* gpu) { return !gpu->partitions.empty(); };
  if (usable.empty() || lists_tiles(usable) || std::ranges::any_of(usable, is_partitioned) ||
      value_of(environment, traits(topology.vendor).mask.variable).starts_with("MIG-")) {
    return {};
  }
  slurm::forget_submitting_step(environment);
  const auto granted = granted_numbers(environment, length(usable));
  if (!granted || granted->size() >= length(usable) ||
      masks_are_renumbered(topology, environment, *granted)) {
    return {};
  }
  // They are the numbers that Slurm writes into its mask.
  IdSet ids;
  for (const int number : granted->ids()) {
    if (number >= length(usable)) return {};
    ids.insert(usable[number]->id);
  }
  return ids;
}

}  // namespace rankbind
