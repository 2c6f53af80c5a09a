#include "base/json.hpp"
#include "base/text.hpp"
#include "check/expected_file.hpp"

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

}  // namespace

ExpectedFile parse_expected_file(std::string_view text, std::string_view what) {
  return read_json(text, what, read_entries);
}

}  // namespace rankbind
