#include "check/expectation.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/lists.hpp"
#include "check/advice.hpp"
#include "check/compare.hpp"
#include "plan/rank_environment.hpp"
#include "plan/shares.hpp"

namespace rankbind {
namespace {

constexpr const char* no_nic = "the node has no RDMA or Slingshot NIC that is up";

Check skipped(const char* cause, Value actual = {}, Value expected = {}) {
  return {Status::skipped, std::move(expected), std::move(actual), {cause}};
}

Check unavailable(const char* cause, Value actual = {}, Value expected = {}) {
  return {Status::unavailable, std::move(expected), std::move(actual), {cause}};
}

ExpectedGpus gpus_of(const RankPlan& rank, IdSet ids) {
  if (rank.gpus.empty()) return {};
  ExpectedGpus gpus{rank.gpus, std::move(ids), {}, rank.device};
  for (const auto& name : mask_variables()) {
    if (rank.env.contains(name) || contains(rank.unset, name)) {
      gpus.masks.emplace_back(name, lookup(rank.env, name));
    }
  }
  return gpus;
}

/// A saved plan lists its NICs by name, and has their ports in its UCX_NET_DEVICES.
Words nics_with_ports(const RankPlan& entry) {
  const std::string setting = value_of(entry.env, ucx_variable);
  Words devices;
  for (const auto& name : entry.nics) {
    const auto count = devices.size();
    for (const auto device : split(setting, ',')) {
      if (device.starts_with(name + ':')) devices.emplace_back(device);
    }
    if (devices.size() == count) devices.push_back(name);
  }
  return devices;
}

}  // namespace

Expectation expect_plan(const RankPlan& plan, const Observation& seen) {
  IdSet ids;
  for (const PlannedGpu& planned : plan.gpus) {
    const Gpu* gpu = find_gpu(seen.topology, planned.id);
    if (gpu != nullptr && gpu->pci == planned.pci) ids.insert(gpu->id);
  }
  const std::string setting = value_of(plan.env, ucx_variable);
  const auto devices = split(setting, ',');
  Expectation expected{Reference::plan, Match::exact,      {gpus_of(plan, ids)},
                       {plan.cpus},     {policy_of(plan)}, {{devices.begin(), devices.end()}}};

  const Check left_out = skipped("--bind-to leaves it out");
  if (plan.gpus.empty()) expected.gpu.caveat = unavailable("the job has no GPU");
  if (!plan.bind_to.cpu) expected.cpu = {{}, left_out};
  if (!plan.bind_to.memory) {
    expected.memory = {{}, left_out};
  } else if (plan.numa_nodes.empty()) {
    expected.memory.caveat = unavailable("the job may use no node of ordinary memory");
  }
  if (!plan.bind_to.network) {
    expected.network = {{}, left_out};
  } else if (plan.nics.empty()) {
    expected.network = {{}, unavailable(no_nic)};
  } else if (devices.empty()) {
    const bool is_set = seen.environment.contains(ucx_variable);
    expected.network.caveat =
        skipped(is_set ? "UCX_NET_DEVICES was already set" : "its NICs are for libfabric",
                value_of(seen.environment, ucx_variable), join(plan.nics));
  }
  return expected;
}

Expectation expect_nearness(const Observation& seen, const IdSet& named) {
  const Topology& topology = seen.topology;
  const RankGpus gpus = find_gpu_use(seen, named).gpus;
  const CpuSet near = near_cpus(gpus);
  const NodeSet nodes = choose_memory(topology, gpus.empty() ? seen.cpus : near).nodes;
  const Words nics = names_of(nics_nearest_to(seen, gpus));
  Expectation expected{Reference::topology, Match::within, {{.ids = named}}, {near},
                       {{.nodes = nodes}},  {nics}};

  if (gpus.empty()) {
    expected.cpu.caveat = skipped("it has no GPU to be near", seen.cpus);
    if (seen.policy && seen.policy->mode == NumaPolicy::Mode::local) {
      expected.memory = {{}, skipped("it has no GPU and no memory policy", memory_source(seen))};
    }
  } else if (const auto advice = unknown_locality(topology, gpus)) {
    expected.cpu = {{}, Check{Status::unavailable, "", seen.cpus, *advice}};
    if (seen.policy) {
      expected.memory.caveat = unavailable("the GPU's NUMA node is unknown", memory_source(seen));
    }
  }
  const std::string setting = value_of(seen.environment, ucx_variable);
  if (nics.empty()) {
    expected.network.caveat = unavailable(no_nic, setting);
  } else if (!chooses_devices(seen.environment)) {
    expected.network = {{}, skipped("UCX is left to choose its NICs", setting, join(nics))};
  }
  return expected;
}

Expectation expect_sets(const CpuSet& cpus, const NodeSet& nodes, const Words& devices) {
  Expectation expected{Reference::file, Match::same, {}, {cpus}, {{.nodes = nodes}}, {devices}};
  const Check nothing = skipped("the file expects nothing of it");
  expected.gpu.caveat = nothing;
  if (cpus.empty()) expected.cpu.caveat = nothing;
  if (nodes.empty()) expected.memory.caveat = nothing;
  if (devices.empty()) expected.network.caveat = nothing;
  return expected;
}

Expectation expect_saved(const RankPlan& entry, const Observation& seen) {
  Expectation expected = expect_sets(entry.cpus, entry.numa_nodes, nics_with_ports(entry));
  expected.gpu.value = gpus_of(entry, saved_gpu_ids(entry, seen.topology));
  if (!entry.gpus.empty()) {
    expected.gpu.caveat =
        unavailable("this node does not have the file's GPU", {}, IdSet{entry.gpus[0].id});
  }
  expected.gpu.caveat->actual = find_gpu_use(seen).check.actual;
  if (expected.cpu.caveat) expected.cpu.caveat->actual = seen.cpus;
  if (expected.network.caveat) {
    expected.network.caveat->actual = value_of(seen.environment, ucx_variable);
  }
  return expected;
}

// The file's ids may count within a container, so its addresses come first.
IdSet saved_gpu_ids(const RankPlan& entry, const Topology& topology) {
  IdSet ids;
  for (const PlannedGpu& saved : entry.gpus) {
    const Gpu* gpu = find_gpu(topology, saved.id);
    const auto by_address = std::ranges::find(topology.gpus, saved.pci, &Gpu::pci);
    if (by_address != topology.gpus.end() && (gpu == nullptr || gpu->pci != saved.pci)) {
      gpu = &*by_address;
    }
    if (gpu == nullptr) return {};
    ids.insert(gpu->id);
  }
  return ids;
}

}  // namespace rankbind
