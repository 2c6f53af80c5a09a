#include "plan/cray_nics.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/lists.hpp"
#include "rankbind/error.hpp"

namespace rankbind {
namespace {

/// The N of the share's first cxiN, or -1.
int slingshot_number(const Share& share) {
  const Nics& nics = share.nics.nics;
  if (nics.empty() || nics[0]->kind != NicKind::slingshot) return -1;
  const std::string& name = nics[0]->cxi_name.empty() ? nics[0]->name : nics[0]->cxi_name;
  return parse_integer(name.substr(name.find_last_not_of("0123456789") + 1)).value_or(-1);
}

std::string map_of(const std::vector<int>& nic_of_rank) {
  if (contains(nic_of_rank, -1)) return "";
  std::map<int, IdSet> ranks_of_nic;
  for (int rank = 0; const int nic : nic_of_rank) ranks_of_nic[nic].insert(rank++);
  Words entries;
  for (const auto& [nic, ranks] : ranks_of_nic) {
    entries.push_back(fmt::format("{}:{}", nic, ranks.str()));
  }
  return join(entries, ";");
}

bool maps_rank(std::string_view map, int local_rank) {
  try {
    return std::ranges::any_of(split(map, ';'), [&](std::string_view entry) {
      return IdSet::parse(entry.substr(entry.find(':') + 1)).contains(local_rank);
    });
  } catch (const InputError&) {
    return false;
  }
}

/// Why the inherited policy cannot work for the rank. Empty if it can.
std::string policy_fault(const RankPlan& rank, const Topology& topology, const std::string& policy,
                         const std::string& map) {
  const NodeSet nodes = home_nodes(topology, rank.cpus.empty() ? topology.allowed_cpus : rank.cpus);
  if (policy == "numa" && nodes.size() > 1) {
    return "aborts a rank that spans NUMA nodes, as it does";
  }
  if (policy == "gpu" && rank.gpus.empty()) return "needs a GPU, and it has none";
  if (policy == "user" && !maps_rank(map, rank.local_rank)) {
    return fmt::format("needs its local rank in {}", cray_map_variable);
  }
  return "";
}

}  // namespace

std::string cray_nic_map(const std::vector<Share>& shares) {
  std::vector<int> nics(shares.size());
  std::ranges::transform(shares, nics.begin(), slingshot_number);
  return map_of(nics);
}

std::string guess_cray_nic_map(const std::vector<Share>& gpu_shares, int ranks, int local_rank,
                               const Share& own) {
  std::vector<int> nics(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    nics[rank] = slingshot_number(gpu_shares.at(run_start(rank, ranks, length(gpu_shares))));
  }
  if (nics[local_rank] != slingshot_number(own)) std::ranges::reverse(nics);
  nics[local_rank] = slingshot_number(own);
  return map_of(nics);
}

void set_cray_nic_variables(RankPlan& rank, const Topology& topology, const std::string& map,
                            const Environment& inherited) {
  if (std::ranges::count(topology.nics, NicKind::slingshot, &Nic::kind) == 0) return;
  const std::string policy = value_of(inherited, cray_policy_variable);
  const std::string users_map = value_of(inherited, cray_map_variable);
  if (policy.empty() && users_map.empty()) {
    if (map.empty()) return;
    rank.env[cray_policy_variable] = "USER";
    rank.env[cray_map_variable] = map;
  } else if (policy.empty()) {
    rank.warnings.push_back(fmt::format("{} has no effect without {}=USER; set that, or unset it",
                                        cray_map_variable, cray_policy_variable));
  } else if (const auto fault = policy_fault(rank, topology, lower_case(policy), users_map);
             !fault.empty()) {
    rank.warnings.push_back(fmt::format(
        "{}={}, which may be the site's default, {}; unset it, and rankbind maps the NICs",
        cray_policy_variable, printable(policy), fault));
  } else {
    rank.reasons.push_back(fmt::format("{}={} is kept, so it decides which NIC Cray MPICH uses",
                                       cray_policy_variable, printable(policy)));
  }
}

}  // namespace rankbind
