#include <net/if.h>

#include <algorithm>

#include "api/select_gpu.hpp"
#include "base/environment.hpp"
#include "base/lists.hpp"
#include "check/compare.hpp"
#include "discover/discover.hpp"
#include "os/kernel.hpp"
#include "plan/rank_environment.hpp"
#include "process/membership.hpp"
#include "rankbind/bind.hpp"

namespace rankbind {
namespace {

std::optional<int> non_negative(std::optional<int> number) {
  return number >= 0 ? number : std::nullopt;
}

std::optional<int> own_rank(const Environment& environment) {
  try {
    if (const auto member = own_membership(environment)) return member->rank;
  } catch (const InputError&) {
    return std::nullopt;
  }
  return non_negative(number_in(environment, "RRUN_RANK"));
}

void identify_gpu(ResourceBinding& binding, const Environment& environment) {
  Topology topology;
  try {
    if (!binding.gpu_id && !first_mask_entry(topology, environment)) return;
    topology = describe_machine({environment});
    const Gpu& gpu = select_gpu(topology, environment, binding.gpu_id);
    binding.gpu_id = physical_index(topology, gpu);
    binding.gpu_pci_bus_id = gpu.pci.str();
  } catch (const Error&) {
    // The empty bus id says that the GPU is unknown.
    const auto entry = first_mask_entry(topology, environment).value_or("");
    if (!binding.gpu_id) binding.gpu_id = non_negative(parse_integer(entry));
  }
}

/// rrun's node ids may be any int, such as sysfs's -1. These are their places among `all`.
NodeSet places_among(const std::vector<int>& all, const std::vector<int>& ids) {
  NodeSet places;
  for (const int id : ids) {
    places.insert(static_cast<int>(std::ranges::find(all, id) - all.begin()));
  }
  return places;
}

/// Adds a list of devices, and this host's interfaces among them. Only beside a port does one count
/// as there for wire-up.
void observe_devices(Observation& seen, const std::string& list) {
  seen.environment.emplace(ucx_variable, list);
  if (list.find(':') == std::string::npos) return;
  for (const auto entry : split(list, ',')) {
    const std::string name(trim(entry.substr(0, entry.find(':'))));
    if (if_nametoindex(name.c_str()) != 0) seen.topology.nics.push_back({name, NicKind::ethernet});
  }
}

}  // namespace

ResourceBinding check_binding(std::optional<int> gpu_id_hint) {
  const Environment environment = current_environment();
  ResourceBinding binding{own_rank(environment), non_negative(gpu_id_hint)};
  identify_gpu(binding, environment);
  binding.cpu_affinity = kernel::affinity().str();
  const NodeSet nodes = kernel::memory_policy().value_or(NumaPolicy{}).nodes;
  binding.numa_nodes = (nodes.empty() ? kernel::allowed_nodes() : nodes).ids();
  binding.ucx_net_devices = value_of(environment, ucx_variable);
  return binding;
}

ExpectedBinding get_expected_binding(int gpu_id) {
  const Environment environment = current_environment();
  const Topology topology = describe_machine({environment});
  const Gpu& gpu = select_gpu(topology, environment, gpu_id);
  const RankPlan near = everything_near(topology, gpu, environment);
  // An empty expectation would pass a process that cannot be near its GPU at all.
  const bool elsewhere = !kernel::online_cpus().includes(topology.allowed_cpus);
  const CpuSet cpus = near.cpus.empty() || elsewhere ? gpu.locality.cpus : near.cpus;
  return {cpus.str(), (elsewhere ? home_nodes(topology, cpus) : near.numa_nodes).ids(), near.nics};
}

BindingValidation validate_binding(const ResourceBinding& actual, const ExpectedBinding& expected) {
  std::vector<int> nodes = expected.memory_binding;
  for (const int id : actual.numa_nodes) append_unique(nodes, id);
  const Expectation wanted =
      expect_sets(CpuSet::parse(expected.cpu_affinity),
                  places_among(nodes, expected.memory_binding), expected.network_devices);

  Observation seen{.policy =
                       NumaPolicy{NumaPolicy::Mode::other, places_among(nodes, actual.numa_nodes)}};
  if (!wanted.cpu.caveat) seen.cpus = CpuSet::parse(actual.cpu_affinity);
  if (!wanted.network.caveat) observe_devices(seen, actual.ucx_net_devices);
  const Report report = compare(wanted, seen);
  const auto ok = [](const Check& check) { return check.status != Status::fail; };
  return {ok(report.cpu), ok(report.memory), ok(report.network), join(expected.network_devices)};
}

}  // namespace rankbind
