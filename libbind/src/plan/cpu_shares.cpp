#include "plan/cpu_shares.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "model/queries.hpp"
#include "plan/overlapping_cpus.hpp"

namespace rankbind {
namespace {

std::vector<ClaimGroup> group_claims(const std::vector<Claim>& claims, const CpuSet& pool) {
  std::vector<ClaimGroup> groups;
  std::map<CpuSet, int> group_with;
  for (int member = 0; member < length(claims); ++member) {
    const auto& [near, extra] = claims[member];
    const bool far = !near.intersects(pool) && !extra.intersects(pool);
    const auto [found, is_new] =
        group_with.emplace(near.intersects(pool) ? near & pool : near, length(groups));
    if (is_new) groups.push_back({near, far ? pool : (near | extra) & pool, far, {}, {}});
    groups[found->second].members.push_back(member);
  }
  // Those with the least choice choose first.
  std::ranges::stable_sort(groups, {}, [](const ClaimGroup& group) {
    return std::tuple(group.far, group.reach.size(), group.near.first());
  });
  return groups;
}

/// Sorts groups into sets such that the reaches of different sets do not overlap.
std::vector<std::vector<ClaimGroup*>> find_rivals(std::vector<ClaimGroup>& groups) {
  std::vector<int> set_of(groups.size());
  for (int one = 0; one < length(groups); ++one) {
    set_of[one] = one;
    for (int other = 0; other < one; ++other) {
      if (!groups[one].reach.intersects(groups[other].reach)) continue;
      std::replace(set_of.begin(), set_of.begin() + one, int{set_of[other]}, one);
    }
  }
  std::vector<std::vector<ClaimGroup*>> sets(groups.size());
  for (int one = 0; one < length(groups); ++one) sets[set_of[one]].push_back(&groups[one]);
  std::erase_if(sets, [](const auto& set) { return set.empty(); });
  return sets;
}

}  // namespace

std::vector<CpuSet> CpuDealer::deal(const std::vector<Claim>& claims) const {
  auto groups = group_claims(claims, pool_);
  for (const auto& rivals : find_rivals(groups)) {
    if (rivals.size() == 1 && !rivals[0]->far) {
      rivals[0]->owned = rivals[0]->reach;
    } else if (!settle_contest(topology_, layout_, rivals, Grain::core)) {
      settle_contest(topology_, layout_, rivals, Grain::thread);
    }
  }
  std::vector<CpuSet> shares(claims.size());
  for (const ClaimGroup& group : groups) {
    auto parts = layout_.divide(group.owned, length(group.members));
    for (int i = 0; i < length(parts); ++i) shares[group.members[i]] = std::move(parts[i]);
  }
  return shares;
}

CpuSet CpuDealer::everything_near(const CpuSet& near) const {
  if (near.intersects(pool_)) return near & pool_;
  const NodeSet home = home_nodes(topology_, near);
  std::map<int, CpuSet> by_distance;
  for (const auto& node : topology_.numa_nodes) {
    if (node.cpus.intersects(pool_)) by_distance[numa_distance(topology_, home, node)] |= node.cpus;
  }
  return by_distance.empty() ? pool_ : by_distance.begin()->second & pool_;
}

CpuSet CpuDealer::trim(const CpuSet& share, int cores) const {
  const auto units = layout_.units(share, Grain::core);
  if (length(units) < cores) {
    reject(
        "{} for each rank cannot fit: with every GPU taken to be busy, "
        "a rank's share is {} (CPUs {})",
        count_of(cores, "core"), count_of(length(units), "core"), share.str());
  }
  CpuSet kept;
  for (int core = 0; core < cores; ++core) kept |= units[core].cpus;
  return kept;
}

void CpuDealer::resize(std::vector<CpuSet>& shares, const std::vector<Claim>& claims,
                       int cores) const {
  if (const int have = layout_.cores_of(pool_).size(); have / length(shares) < cores) {
    reject("{} of {} each cannot fit: the job has {} (CPUs {})", count_of(length(shares), "rank"),
           count_of(cores, "core"), count_of(have, "core"), pool_.str());
  }
  CpuSet idle = pool_;
  std::vector<int> missing(shares.size(), cores);
  const auto take_from = [&](int rank, const CpuSet& cpus) {
    for (const Unit& unit : layout_.units(cpus & idle, Grain::core)) {
      if (missing[rank] == 0) break;
      const CpuSet core = topology_.cores[unit.domain[Unit::core]] & pool_;
      shares[rank] |= core;
      idle -= core;
      --missing[rank];
    }
  };
  for (int rank = 0; rank < length(shares); ++rank) {
    take_from(rank, std::exchange(shares[rank], {}));
  }
  for (int rank = 0; rank < length(shares); ++rank) {
    while (missing[rank] > 0) {
      take_from(rank, CpuDealer(topology_, layout_, idle).everything_near(claims[rank].near));
    }
  }
}

}  // namespace rankbind
