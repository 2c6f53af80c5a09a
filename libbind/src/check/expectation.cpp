
#include "base/format.hpp"
#include "check/advice.hpp"
#include "check/compare.hpp"
#include "plan/shares.hpp"

namespace rankbind {
namespace {

Check check_cpu(const Topology& topology, const RankGpus& gpus, const Observation& seen,
                const std::optional<Membership>& member) {
  if (gpus.empty()) return {Status::skipped, "", seen.cpus.str(), "it has no GPU to be near", ""};
  if (auto unknown = unknown_locality(topology, gpus)) {
    unknown->actual = seen.cpus.str();
    return *unknown;
  }
  const CpuSet near = near_cpus(gpus);
  Check check{Status::pass, near.str(), seen.cpus.str(), "", ""};
  if (near.includes(seen.cpus)) return check;

  check.status = Status::fail;
  check.fix = relaunch_command(gpus, member);
  if (!near.intersects(topology.allowed_cpus)) {
    check.cause = fmt::format("the cpuset ({}) holds no CPU near {}", topology.allowed_cpus.str(),
                              describe(gpus));
    check.fix = member && member->started_by(LauncherKind::slurm)
                    ? "sbatch --gres-flags=enforce-binding ..."
                    : fmt::format(
                          "ask for CPUs {}: docker run --cpuset-cpus={}, or sbatch "
                          "--gres-flags=enforce-binding",
                          near.str(), near.str());
  } else if (seen.cpus.includes(topology.allowed_cpus)) {
    check.cause = "nothing bound the process";
  } else if (member) {
    check.cause = blame_launcher(*member, seen.environment);
  } else {
    check.cause = fmt::format("it is bound to CPUs that are not near {}", describe(gpus));
  }
  return check;
}

Check check_memory(const Topology& topology, const RankGpus& gpus, const Observation& seen,
                   const std::optional<Membership>& member) {
  const NodeSet near = choose_memory(topology, gpus.empty() ? seen.cpus : near_cpus(gpus)).nodes;
  if (!seen.policy) return memory_forbidden(near.str());
  const bool follows_cpus = seen.policy->mode == NumaPolicy::Mode::local;
  const auto [nodes, actual] = memory_source(topology, seen);
  if (gpus.empty() && follows_cpus) {
    return {Status::skipped, "", actual, "it has no GPU and no memory policy", ""};
  }
  if (!near.includes(nodes)) {
    return {Status::fail, near.str(), actual,
            follows_cpus ? "it has no memory policy, and runs on CPUs of other nodes"
                         : "its memory policy names a far node",
            relaunch_command(gpus, member)};
  }
  if (unknown_locality(topology, gpus)) {
    return {Status::unavailable, "", actual, "the GPU's NUMA node is unknown", ""};
  }
  return {Status::pass, near.str(), actual, "", ""};
}

}  // namespace

MemorySource memory_source(const Topology& topology, const Observation& seen) {
  const NumaPolicy& policy = seen.policy.value();
  if (policy.mode != NumaPolicy::Mode::local) return {policy.nodes, policy.str()};
  // Without a policy, a page comes from the node of the CPU that first touches it.
  const NodeSet nodes = choose_memory(topology, seen.cpus).nodes;
  return {nodes, "first touch on " + nodes.str()};
}

std::optional<Check> unknown_locality(const Topology& topology, const RankGpus& gpus) {
  if (home_nodes(topology, topology.cpus).size() < 2) return std::nullopt;
  for (const Device& device : gpus) {
    if (!device.gpu->locality.cpus.includes(topology.cpus)) continue;
    return Check{Status::unavailable, "", "",
                 fmt::format("the firmware reports no locality for GPU {}", device.gpu->id),
                 fmt::format("as root: echo NODE >/sys/bus/pci/devices/{}/numa_node; or mend a "
                             "file from lstopo, for RANKBIND_TOPOLOGY",
                             device.gpu->pci.str())};
  }
  return std::nullopt;
}

Report validate(const Topology& topology, const Observation& seen,
                const std::optional<Membership>& member, const GpuUse& use) {
  return {member ? std::optional(member->rank) : std::nullopt,
          false,
          use.check,
          check_cpu(topology, use.gpus, seen, member),
          check_memory(topology, use.gpus, seen, member),
          check_nearest_nics(topology, use.gpus, seen)};
}

}  // namespace rankbind
