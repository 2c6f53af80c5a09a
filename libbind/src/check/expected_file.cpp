#include "check/expected_file.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/json.hpp"
#include "check/compare.hpp"
#include "model/option_names.hpp"

namespace rankbind {
namespace {

int read_id(const Json& value, std::string_view key) {
  if (!value.is_number_unsigned() || value > IdSet::max_id) {
    reject("{} has {}, which is not a non-negative integer", key, quote(to_text(value)));
  }
  return value;
}

NodeSet read_nodes(const Json& entry, const char* key) {
  NodeSet nodes;
  for (const Json& node : entry.at(key)) {
    // sysfs says -1 for a device whose node is unknown.
    if (!node.is_number_integer() || node.is_number_unsigned() || node != -1) {
      nodes.insert(read_id(node, key));
    }
  }
  return nodes;
}

PlannedGpu read_gpu(const Json& entry) {
  const auto address = entry.value("pci_bus_id", "");
  const auto pci = PciAddress::parse(address);
  if (!pci && !address.empty()) reject("{} is not a PCI address", quote(address));
  return {read_id(entry.at("id"), "id"), pci.value_or(PciAddress{})};
}

RankPlan read_planned_rank(const Json& entry) {
  RankPlan rank;
  rank.local_rank = read_id(entry.at("local_rank"), "local_rank");
  rank.env = entry.value("env", Environment());
  if (entry.contains("device")) rank.device = read_id(entry["device"], "device");
  for (const Json& gpu : entry.at("gpus")) rank.gpus.push_back(read_gpu(gpu));
  rank.cpus = CpuSet::parse(entry.at("cpus").get<std::string>());
  rank.numa_nodes = read_nodes(entry, "numa_nodes");
  rank.nics = entry.at("nics").get<Words>();
  rank.memory = parse_choice<MemoryPolicy>(entry.value("memory", "preferred"));
  return rank;
}

RankPlan read_rrun_gpu(const Json& entry) {
  RankPlan gpu;
  gpu.gpus = {read_gpu(entry)};
  gpu.cpus = CpuSet::parse(entry.at("cpu_affinity").at("cpulist").get<std::string>());
  gpu.numa_nodes = read_nodes(entry, "memory_binding");
  gpu.nics = entry.at("network_devices").get<Words>();
  return gpu;
}

ExpectedFile read_entries(const Json& document) {
  const bool is_plan = document.contains("ranks");
  if (!is_plan && !document.contains("gpus")) {
    reject("it has neither a plan's 'ranks' nor the 'gpus' of rrun's topology_discovery");
  }
  if (!is_plan && document.contains("schema") && !document["gpus"].empty() &&
      !document["gpus"].front().contains("cpu_affinity")) {
    reject("it lists GPUs, as 'rankbind topo' does; save 'rankbind plan --json' instead");
  }
  if (is_plan && document.value("schema", Json(json_schema)) != json_schema) {
    reject("its schema is not {}", json_schema);
  }
  const char* key = is_plan ? "ranks" : "gpus";
  if (!document[key].is_array() || document[key].empty()) reject("{} lists nothing", quote(key));
  std::vector<RankPlan> entries;
  IdSet numbers;
  for (const Json& item : document[key]) {
    const auto& entry =
        entries.emplace_back(is_plan ? read_planned_rank(item) : read_rrun_gpu(item));
    const int number = is_plan ? entry.local_rank : entry.gpus[0].id;
    if (numbers.contains(number)) {
      reject("it has {} {} twice", is_plan ? "local rank" : "GPU", number);
    }
    numbers.insert(number);
  }
  return {is_plan, std::move(entries)};
}

FixedRank as_fixed(const RankPlan& entry) {
  FixedRank fixed{{}, entry.cpus, entry.numa_nodes, entry.memory, entry.nics};
  for (const PlannedGpu& gpu : entry.gpus) {
    fixed.gpus.push_back({gpu.id, gpu.pci == PciAddress{} ? std::nullopt : std::optional(gpu.pci)});
  }
  for (const VendorTraits& vendor : vendors()) {
    const std::string mask = value_of(entry.env, vendor.mask.variable);
    for (const auto word : split(mask, ',')) fixed.mask_entries.emplace_back(word);
  }
  return fixed;
}

}  // namespace

std::vector<FixedRank> parse_fixed_ranks(std::string_view text, std::string_view what) {
  auto [is_plan, entries] = parse_expected_file(text, what);
  if (!is_plan) reject("{} is not what 'rankbind plan --json' prints", what);
  std::ranges::sort(entries, {}, &RankPlan::local_rank);
  std::vector<FixedRank> ranks;
  for (const RankPlan& entry : entries) {
    if (std::cmp_not_equal(entry.local_rank, ranks.size())) {
      reject("{} has no local rank {}", what, ranks.size());
    }
    ranks.push_back(as_fixed(entry));
  }
  return ranks;
}

ExpectedFile parse_expected_file(std::string_view text, std::string_view what) {
  return read_json(text, what, read_entries);
}

std::vector<Finding> find_missing_from(const ExpectedFile& file, const Topology& topology,
                                       std::optional<int> ranks) {
  std::vector<Finding> findings;
  if (!file.is_plan) return findings;
  IdSet absent;
  IdSet without_id;
  bool is_this_node = false;
  for (const RankPlan& entry : file.entries) {
    for (const PlannedGpu& gpu : entry.gpus) {
      const bool is_there = std::ranges::count(topology.gpus, gpu.pci, &Gpu::pci) > 0;
      is_this_node |= is_there;
      if (!is_there) absent.insert(gpu.id);
      if (find_gpu(topology, gpu.id) == nullptr) without_id.insert(gpu.id);
    }
  }
  // A like node may have all its GPUs at other addresses.
  if (const IdSet& lost = is_this_node ? absent : without_id; !lost.empty()) {
    findings.push_back(
        {Severity::failure, "missing-gpu",
         fmt::format("this node lacks GPU {} of the saved plan", lost.str()),
         "compare 'rankbind topo' with the plan; a GPU may have fallen off the bus"});
  }
  if (ranks && std::cmp_less(*ranks, file.entries.size())) {
    findings.push_back({Severity::failure, "missing-ranks",
                        fmt::format("the job has {} on this node, and the saved plan has {}",
                                    count_of(*ranks, "rank"), file.entries.size()),
                        "see 'rankbind plan' for a GPU that is masked or withheld"});
  }
  return findings;
}

const RankPlan& choose_entry(const ExpectedFile& file, const Observation& seen,
                             std::optional<int> gpu_id) {
  const auto& [is_plan, entries] = file;
  const auto& member = seen.member;
  const auto is_own_rank = [&](const RankPlan& entry) {
    return file.is_plan && member && entry.local_rank == member->local_rank;
  };
  if (!gpu_id && member && is_plan) {
    const auto own = std::ranges::find_if(entries, is_own_rank);
    if (own == entries.end()) reject("the saved plan has no local rank {}", member->local_rank);
    return *own;
  }
  // A process that is no rank, and has no mask, could mean to use any of several GPUs.
  const GpuUse use = find_gpu_use(seen);
  const bool masked = !visible_gpus(seen.topology, seen.environment).masks.empty();
  const bool by_use = !gpu_id && !use.gpus.empty() && (use.certain || member || masked);
  if (!gpu_id && seen.topology.gpus.empty()) {
    // Where discovery finds no GPU, the mask's first index is all there is to go by.
    const auto mask = value_of(seen.environment, traits(seen.topology.vendor).mask.variable);
    gpu_id = parse_integer(mask.substr(0, mask.find(',')));
  }
  if (entries.size() == 1 && !gpu_id && (!by_use || is_plan)) return entries[0];
  if (!gpu_id && !by_use) reject("nothing says which entry of the file is meant; give --gpu-id");

  const int id = by_use ? use.gpus[0].gpu->id : *gpu_id;
  std::vector<const RankPlan*> matches;
  for (const RankPlan& entry : entries) {
    if (by_use ? saved_gpu_ids(entry, seen.topology).contains(id)
               : std::ranges::count(entry.gpus, id, &PlannedGpu::id) > 0) {
      matches.push_back(&entry);
    }
  }
  if (matches.empty()) reject("the file has no entry for GPU {}", id);
  // A plan may put several ranks on one GPU.
  return **std::ranges::max_element(matches, {}, [&](const RankPlan* entry) {
    return std::pair(is_own_rank(*entry), entry->cpus == seen.cpus);
  });
}

}  // namespace rankbind
