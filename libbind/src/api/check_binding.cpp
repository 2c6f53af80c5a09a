#include <net/if.h>

#include <map>
#include <set>

#include "api/select_gpu.hpp"
#include "base/environment.hpp"
#include "base/text.hpp"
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
    topology = describe_machine(environment);
    const Gpu& gpu = select_gpu(topology, environment, binding.gpu_id);
    binding.gpu_id = physical_index(topology, gpu);
    binding.gpu_pci_bus_id = gpu.pci.str();
  } catch (const Error&) {
    // The empty bus id says that the GPU is unknown.
    const auto entry = first_mask_entry(topology, environment).value_or("");
    if (!binding.gpu_id) binding.gpu_id = non_negative(parse_integer(entry));
  }
}

/// Each device's ports. One that is named without a port has an empty one.
template <typename Entries>
std::map<std::string, std::set<std::string>> ports_by_device(const Entries& entries) {
  std::map<std::string, std::set<std::string>> devices;
  for (const std::string_view entry : entries) {
    const auto colon = std::min(entry.find(':'), entry.size());
    devices[std::string(trim(entry.substr(0, colon)))].emplace(trim(entry.substr(colon)));
  }
  return devices;
}

bool same_devices(const std::string& actual, const std::vector<std::string>& expected) {
  auto wanted = ports_by_device(expected);
  for (auto [name, ports] : ports_by_device(split(actual, ','))) {
    if (ports.erase("") > 0) ports.emplace(":1");
    const auto match = wanted.extract(name);
    const bool for_wire_up =
        actual.find(':') != std::string::npos && if_nametoindex(name.c_str()) != 0;
    if (match ? !match.mapped().contains("") && match.mapped() != ports : !for_wire_up) {
      return false;
    }
  }
  return wanted.empty();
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
  const Topology topology = describe_machine(environment);
  const Gpu& gpu = select_gpu(topology, environment, gpu_id);
  const RankPlan near = everything_near(topology, gpu, environment);
  // An empty expectation would pass a process that cannot be near its GPU at all.
  const bool elsewhere = !kernel::online_cpus().includes(topology.allowed_cpus);
  const CpuSet cpus = near.cpus.empty() || elsewhere ? gpu.locality.cpus : near.cpus;
  return {cpus.str(), (elsewhere ? home_nodes(topology, cpus) : near.numa_nodes).ids(), near.nics};
}

BindingValidation validate_binding(const ResourceBinding& actual, const ExpectedBinding& expected) {
  const auto as_set = [](const std::vector<int>& ids) { return std::set(ids.begin(), ids.end()); };
  const CpuSet cpus = CpuSet::parse(expected.cpu_affinity);
  const auto& nodes = expected.memory_binding;
  const auto& devices = expected.network_devices;
  return {cpus.empty() || cpus == CpuSet::parse(actual.cpu_affinity),
          nodes.empty() || as_set(nodes) == as_set(actual.numa_nodes),
          devices.empty() || same_devices(actual.ucx_net_devices, devices), join(devices)};
}

}  // namespace rankbind
