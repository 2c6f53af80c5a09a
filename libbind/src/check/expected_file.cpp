#include "check/expected_file.hpp"

#include <algorithm>
#include <set>

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "check/advice.hpp"
#include "model/vendors.hpp"
#include "plan/rank_environment.hpp"

namespace rankbind {
namespace {

Check not_in_file(std::string actual) {
  return {Status::skipped, "", std::move(actual), "the file expects nothing of it", ""};
}

/// The file's ids may count within a container, so its addresses come first.
const Gpu* find_named(const Topology& topology, const Expectation::NamedGpu& named) {
  const Gpu* by_id = find_gpu(topology, named.id);
  if (by_id != nullptr && by_id->pci == named.pci) return by_id;
  const auto by_address =
      std::ranges::find_if(topology.gpus, [&](const Gpu& gpu) { return gpu.pci == named.pci; });
  return by_address != topology.gpus.end() ? &*by_address : by_id;
}

/// Where discovery finds no GPU, the mask's first index is all there is to go by.
std::optional<int> first_mask_index(const Topology& topology, const Environment& environment) {
  const auto mask = value_of(environment, traits(topology.vendor).mask.variable);
  return parse_integer(mask.substr(0, mask.find(',')));
}

Check check_gpu(const Expectation& expected, const Topology& topology, const Observation& seen,
                const GpuUse& use) {
  if (expected.gpus.empty()) return not_in_file(use.check.actual);
  std::vector<std::string> wanted;
  std::vector<std::string> actual;
  for (const auto& [name, value] : expected.masks) {
    wanted.push_back(name + "=" + shell_quote(value));
    const auto set = lookup(seen.environment, name);
    actual.push_back(set ? name + "=" + shell_quote(*set) : name + " unset");
  }
  // A program that no rankbind started chooses among the mask's GPUs in a way that we cannot see.
  const auto device = number_in(seen.environment, "RANKBIND_DEVICE");
  if (device && expected.device && device != expected.device && wanted == actual) {
    return {Status::fail, fmt::format("RANKBIND_DEVICE={}", *expected.device),
            fmt::format("RANKBIND_DEVICE={}", *device),
            "it selects another of the mask's GPUs than the plan's",
            "launch it with the plan's options"};
  }
  const bool found = !gpus_here(expected, topology).empty();
  if (found && use.check.status != Status::skipped) return use.check;
  // The process sees more GPUs than its own, or we see none. Only the plan's mask can settle it.
  if (!wanted.empty()) {
    const bool same = wanted == actual;
    return {same ? Status::pass : Status::fail, join(wanted, " "), join(actual, " "),
            same ? "" : "its GPU mask is not the plan's",
            same ? "" : "export " + join(wanted, " ")};
  }
  if (found) return use.check;
  return {Status::unavailable, std::to_string(expected.gpus[0].id), use.check.actual,
          "this node does not have the file's GPU", ""};
}

Check check_cpu(const Expectation& expected, const Topology& topology, const Process& process) {
  const CpuSet& cpus = process.seen.cpus;
  if (expected.cpus.empty()) return not_in_file(cpus.str());
  Check check{Status::pass, expected.cpus.str(), cpus.str(), "", ""};
  if (cpus == expected.cpus) return check;
  check.status = Status::fail;
  check.fix = fmt::format("taskset -c {} PROGRAM", expected.cpus.str());
  if (!topology.allowed_cpus.includes(expected.cpus)) {
    check.cause = fmt::format("it may use only CPUs {}, so the file is for another node or cpuset",
                              topology.allowed_cpus.str());
    check.fix = "make the file again, where the job runs";
  } else if (cpus.includes(topology.allowed_cpus)) {
    check.cause = "nothing bound the process";
  } else if (expected.cpus.includes(cpus)) {
    check.cause = "it is bound to only a part of the file's CPUs";
    return blame_openmp(check, process.seen.environment).value_or(check);
  } else {
    check.cause = process.member ? blame_launcher(*process.member, process.seen.environment)
                                 : "it is bound to other CPUs than the file's";
  }
  return check;
}

Check check_memory(const Expectation& expected, const Topology& topology, const Observation& seen) {
  if (expected.nodes.empty()) return not_in_file("");
  if (!seen.policy) return memory_forbidden(expected.nodes.str());
  const auto [nodes, actual] = memory_source(topology, seen);
  if (nodes == expected.nodes) return {Status::pass, nodes.str(), actual, "", ""};
  return {Status::fail, expected.nodes.str(), actual,
          "its memory comes from other NUMA nodes than the file's",
          fmt::format("numactl --{}={} PROGRAM",
                      expected.nodes.size() > 1 ? "membind" : "preferred", expected.nodes.str())};
}

Check check_network(const Expectation& expected, const Topology& topology,
                    const Observation& seen) {
  const auto actual = value_of(seen.environment, ucx_variable);
  if (expected.nics.empty()) return not_in_file(actual);
  const auto device = [](std::string_view entry) { return entry.substr(0, entry.find(':')); };
  const auto is_ip = [&](std::string_view name) {
    const auto nic = std::ranges::find(topology.nics, name, &Nic::name);
    return nic != topology.nics.end() && nic->kind != NicKind::rdma;
  };
  std::set<std::string_view> wanted;
  std::vector<std::string> with_ports;
  for (const auto& entry : expected.nics) {
    wanted.insert(device(entry));
    with_ports.push_back(is_ip(entry) || device(entry) != entry ? entry : entry + ":1");
  }
  std::set<std::string_view> named;
  for (const auto entry : split(actual, ',')) {
    // An IP interface beside the NICs is there for wire-up.
    if (wanted.contains(device(entry)) || !is_ip(entry)) named.insert(device(entry));
  }
  if (named == wanted) return {Status::pass, join(expected.nics), actual, "", ""};
  return {Status::fail, join(expected.nics), actual,
          fmt::format("{} does not name the file's NICs", ucx_variable),
          fmt::format("export {}={}", ucx_variable, shell_quote(join(with_ports)))};
}

}  // namespace

IdSet gpus_here(const Expectation& expected, const Topology& topology) {
  IdSet ids;
  for (const auto& named : expected.gpus) {
    const Gpu* gpu = find_named(topology, named);
    if (gpu == nullptr) return {};
    ids.insert(gpu->id);
  }
  return ids;
}

const Expectation& choose_expectation(const Expectations& entries, const Topology& topology,
                                      const Process& process, const GpuUse& use,
                                      std::optional<int> gpu_id) {
  const auto& member = process.member;
  const auto is_own_rank = [&](const Expectation& entry) {
    return member && entry.local_rank == member->local_rank;
  };
  if (!gpu_id && member && entries[0].local_rank) {
    const auto own = std::ranges::find_if(entries, is_own_rank);
    if (own == entries.end()) reject("the saved plan has no local rank {}", member->local_rank);
    return *own;
  }
  // A process that is no rank, and has no mask, could mean to use any of several GPUs.
  const bool masked = !visible_gpus(topology, process.seen.environment).masks.empty();
  const bool by_use = !gpu_id && !use.gpus.empty() && (use.certain || member || masked);
  if (!gpu_id && topology.gpus.empty())
    gpu_id = first_mask_index(topology, process.seen.environment);
  if (entries.size() == 1 && !gpu_id && (!by_use || entries[0].local_rank)) return entries[0];
  if (!gpu_id && !by_use) reject("nothing says which entry of the file is meant; give --gpu-id");

  const int id = by_use ? use.gpus[0].gpu->id : *gpu_id;
  std::vector<const Expectation*> matches;
  for (const Expectation& entry : entries) {
    if (by_use ? gpus_here(entry, topology).contains(id)
               : std::ranges::count(entry.gpus, id, &Expectation::NamedGpu::id) > 0) {
      matches.push_back(&entry);
    }
  }
  if (matches.empty()) reject("the file has no entry for GPU {}", id);
  // A plan may put several ranks on one GPU.
  return **std::ranges::max_element(matches, {}, [&](const Expectation* entry) {
    return std::pair(is_own_rank(*entry), entry->cpus == process.seen.cpus);
  });
}

Report validate(const Expectation& expected, const Topology& topology, const Process& process,
                const GpuUse& use) {
  return {process.member ? std::optional(process.member->rank) : std::nullopt,
          false,
          check_gpu(expected, topology, process.seen, use),
          check_cpu(expected, topology, process),
          check_memory(expected, topology, process.seen),
          check_network(expected, topology, process.seen)};
}

}  // namespace rankbind
