#include <fmt/core.h>

#include <algorithm>

#include "binding/validate.hpp"
#include "job/own_share.hpp"
#include "plan/rank_environment.hpp"
#include "plan/shares.hpp"
#include "support/environment.hpp"
#include "support/lists.hpp"
#include "support/text.hpp"

namespace rankbind {
namespace {

constexpr const char* use_rankbind = "start the program through rankbind";

struct GpuUse {
  Check check;
  /// The GPUs to be near. Empty if the process has none.
  Team team;
};

/// The GPUs that the process is likely to use. Nothing but its own code says for certain.
GpuUse find_gpu_use(const Topology& topology, const Observation& seen,
                    const std::optional<Membership>& member) {
  const VisibleGpus visible = visible_gpus(topology, seen.environment);
  const auto& devices = visible.devices;
  if (!visible.fault.empty()) {
    return {{Status::fail, "a mask that names this node's GPUs", visible.masks, visible.fault,
             "see 'rankbind topo' for the GPUs"},
            devices};
  }
  if (devices.empty()) {
    const char* cause = visible.masks.empty() ? "the job has no GPU" : "the mask hides every GPU";
    return {{Status::unavailable, "", visible.masks, cause, ""}, {}};
  }
  const auto label = [](const Device& device) {
    return fmt::format("{} ({})", device.gpu->id, device.gpu->pci.str());
  };
  if (devices.size() == 1) {
    const auto status = visible.doubt.empty() ? Status::pass : Status::unavailable;
    return {{status, label(devices[0]), label(devices[0]), visible.doubt, ""}, devices};
  }
  // Ranks that all see the same GPUs choose by local rank. A rank's own list starts with its GPU.
  const bool by_local_rank =
      member && !shown_own_gpus(topology, devices, *member, seen.environment);
  const Device& used = devices[by_local_rank ? member->local_rank % length(devices) : 0];
  return {{Status::skipped, "", describe(devices),
           fmt::format("it sees several GPUs, and is taken to use GPU {}", label(used)), ""},
          {used}};
}

Check check_cpu(const Topology& topology, const Team& team, const Observation& seen,
                const std::optional<Membership>& member) {
  if (team.empty()) return {Status::skipped, "", seen.cpus.str(), "it has no GPU to be near", ""};
  const CpuSet near = near_cpus(team);
  Check check{Status::pass, near.str(), seen.cpus.str(), "", ""};
  if (near.includes(seen.cpus)) return check;

  check.status = Status::fail;
  check.fix = use_rankbind;
  if (!near.intersects(topology.allowed_cpus)) {
    check.cause = fmt::format("the cpuset ({}) holds no CPU near {}", topology.allowed_cpus.str(),
                              describe(team));
    check.fix = "ask the scheduler for CPUs near the GPU; in Slurm, --gres-flags=enforce-binding";
  } else if (seen.cpus.includes(topology.allowed_cpus)) {
    check.cause = "nothing bound the process";
  } else if (member) {
    check.cause = fmt::format("{} placed the rank without regard to its GPU", member->launcher);
    check.fix = "put rankbind between the launcher and the program";
  } else {
    check.cause = fmt::format("it is bound to CPUs that are not near {}", describe(team));
  }
  return check;
}

Check check_memory(const Topology& topology, const Team& team, const Observation& seen) {
  const NodeSet near = choose_memory(topology, team.empty() ? seen.cpus : near_cpus(team)).nodes;
  if (!seen.policy) return memory_forbidden(near.str());
  // Without a policy, a page comes from the node of the CPU that first touches it.
  const bool follows_cpus = seen.policy->mode == kernel::PolicyMode::local;
  const NodeSet nodes =
      follows_cpus ? choose_memory(topology, seen.cpus).nodes : seen.policy->nodes;
  const auto actual = follows_cpus ? "first touch on " + nodes.str() : seen.policy->str();
  if (team.empty() && follows_cpus) {
    return {Status::skipped, "", actual, "it has no GPU and no memory policy", ""};
  }
  if (near.includes(nodes)) return {Status::pass, near.str(), actual, "", ""};
  return {Status::fail, near.str(), actual,
          follows_cpus ? "it has no memory policy, and runs on CPUs of other nodes"
                       : "its memory policy names a far node",
          use_rankbind};
}

bool names_active_port(const Nic& nic, std::string_view entry) {
  const auto colon = entry.find(':');
  if (colon == std::string_view::npos) return true;
  return nic.kind == NicKind::rdma &&
         contains(nic.active_ports, parse_integer(entry.substr(colon + 1)));
}

Check check_network(const Topology& topology, const Team& team, const Observation& seen) {
  const Nics candidates = candidate_nics(topology, {}).nics;
  const auto setting = lookup(seen.environment, ucx_variable);
  if (candidates.empty()) {
    return {Status::unavailable, "", setting.value_or(""),
            "the node has no RDMA or Slingshot NIC that is up", ""};
  }
  Nics nearest = team.empty() ? nearest_nics(topology, candidates, {seen.cpus, {}}).nics : Nics();
  for (const Device& device : team) {
    for (const Nic* nic : nearest_nics(topology, candidates, device.gpu->locality).nics) {
      append_unique(nearest, nic);
    }
  }
  Check check{Status::fail, join(names_of(nearest)), setting.value_or(""), "",
              fmt::format("export {}={}", ucx_variable, ucx_devices(topology, nearest))};
  if (!setting || *setting == "all" || setting->starts_with('^')) {
    return {Status::skipped, check.expected, check.actual, "UCX is left to choose its NICs", ""};
  }
  bool any_nearest = false;
  for (const auto entry : split(*setting, ',')) {
    const auto nic = std::ranges::find(topology.nics, entry.substr(0, entry.find(':')), &Nic::name);
    if (nic == topology.nics.end()) {
      check.cause = fmt::format("this node has no device {}", quote(entry));
    } else if (!nic->active_ports.empty() && !names_active_port(*nic, entry)) {
      check.cause = fmt::format("{} is not an active port", quote(entry));
    } else if (contains(nearest, &*nic)) {
      any_nearest = true;
    } else if (nic->kind != NicKind::ethernet) {
      check.cause =
          nic->name + (nic->active_ports.empty() ? " is down" : " is not the nearest NIC");
    }
  }
  if (check.cause.empty() && !any_nearest) check.cause = "it names none of the nearest NICs";
  return check.cause.empty() ? Check{Status::pass, check.expected, check.actual, "", ""} : check;
}

}  // namespace

Report validate(const Topology& topology, const Observation& seen,
                const std::optional<Membership>& member) {
  const auto [gpu, team] = find_gpu_use(topology, seen, member);
  return {member ? std::optional(member->rank) : std::nullopt,
          false,
          gpu,
          check_cpu(topology, team, seen, member),
          check_memory(topology, team, seen),
          check_network(topology, team, seen)};
}

}  // namespace rankbind
