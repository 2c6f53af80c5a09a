#include "plan/plan_json.hpp"

#include "base/json.hpp"
#include "base/lists.hpp"
#include "model/option_names.hpp"

namespace rankbind {
namespace {

Json rank_json(const RankPlan& rank) {
  Json entry;
  entry["local_rank"] = rank.local_rank;
  entry["rank"] = rank.rank;
  Json& gpus = entry["gpus"] = Json::array();
  for (const auto& gpu : rank.gpus) {
    Json& item = gpus.emplace_back();
    item["id"] = gpu.id;
    item["pci_bus_id"] = gpu.pci.str();
    if (!gpu.uuid.empty()) item["uuid"] = gpu.uuid;
  }
  if (rank.device) entry["device"] = *rank.device;
  entry["cpus"] = rank.cpus.str();
  entry["cores"] = rank.cores;
  entry["numa_nodes"] = rank.numa_nodes.ids();
  entry["memory"] = name_of(rank.memory);
  entry["nics"] = rank.nics;
  Json& bound = entry["bind_to"] = Json::array();
  if (rank.bind_to.cpu) bound.push_back("cpu");
  if (rank.bind_to.memory) bound.push_back("memory");
  if (rank.bind_to.network) bound.push_back("network");
  entry["env"] = rank.env;
  entry["unset"] = rank.unset;
  entry["warnings"] = rank.warnings;
  return entry;
}

RankPlan read_rank(const Json& entry) {
  RankPlan rank;
  rank.local_rank = entry.at("local_rank");
  rank.rank = entry.at("rank");
  for (const Json& item : entry.at("gpus")) {
    const std::string address = item.at("pci_bus_id");
    const auto pci = PciAddress::parse(address);
    if (!pci) reject("{} is not a PCI address", quote(address));
    rank.gpus.push_back({item.at("id"), *pci, item.value("uuid", "")});
  }
  if (entry.contains("device")) rank.device = entry.at("device").get<int>();
  rank.cpus = CpuSet::parse(entry.at("cpus").get<std::string>());
  rank.cores = entry.at("cores");
  rank.numa_nodes = NodeSet(entry.at("numa_nodes").get<std::vector<int>>());
  rank.memory = parse_choice<MemoryPolicy>(entry.at("memory").get<std::string>());
  rank.nics = entry.at("nics").get<Words>();
  const auto bound = entry.at("bind_to").get<Words>();
  rank.bind_to = {contains(bound, "cpu"), contains(bound, "memory"), contains(bound, "network")};
  rank.env = entry.at("env").get<Environment>();
  rank.unset = entry.at("unset").get<Words>();
  rank.warnings = entry.at("warnings").get<Words>();
  return rank;
}

}  // namespace

std::string plan_json(const Plan& plan) {
  Json document{{"schema", json_schema}, {"warnings", plan.warnings}, {"reasons", plan.reasons}};
  document["pool"] = plan.pool.str();
  document["idle"] = {
      {"cpus", plan.idle.cpus.str()}, {"gpus", plan.idle.gpus}, {"nics", plan.idle.nics}};
  Json& ranks = document["ranks"] = Json::array();
  for (const auto& rank : plan.ranks) ranks.emplace_back(rank_json(rank))["reasons"] = rank.reasons;
  return to_text(document, 2);
}

std::string encode_rank(const RankPlan& rank) { return to_text(rank_json(rank)); }

RankPlan decode_rank(std::string_view text) {
  return read_json(text, "RANKBIND_PLAN is not a plan that rankbind wrote", read_rank);
}

}  // namespace rankbind
