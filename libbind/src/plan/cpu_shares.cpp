#include "plan/cpu_shares.hpp"

#include <algorithm>
#include <tuple>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "model/queries.hpp"
#include "plan/overlapping_cpus.hpp"

namespace rankbind {
namespace {

std::vector<RanksNearSameCpus> group_by_near_cpus(const std::vector<WantedCpus>& wants,
                                                  const CpuSet& pool) {
  std::vector<RanksNearSameCpus> groups;
  std::map<CpuSet, int> group_with;
  for (int member = 0; member < length(wants); ++member) {
    const auto& [near, extra] = wants[member];
    const bool far = !near.intersects(pool) && !extra.intersects(pool);
    const auto [found, is_new] =
        group_with.emplace(near.intersects(pool) ? near & pool : near, length(groups));
    if (is_new) groups.push_back({near, far ? pool : (near | extra) & pool, far, {}, {}});
    groups[found->second].members.push_back(member);
  }
  // Those with the least choice choose first.
  std::ranges::stable_sort(groups, {}, [](const RanksNearSameCpus& group) {
    return std::tuple(group.far, group.usable.size(), group.near.first());
  });
  return groups;
}

std::vector<CpuUnit> fastest_first(std::vector<CpuUnit> units) {
  std::ranges::stable_sort(units, {}, &CpuUnit::kind);
  return units;
}

/// Sorts groups into sets such that the usable CPUs of different sets do not overlap.
std::vector<std::vector<RanksNearSameCpus*>> find_overlapping_groups(
    std::vector<RanksNearSameCpus>& groups) {
  std::vector<int> set_of(groups.size());
  for (int one = 0; one < length(groups); ++one) {
    set_of[one] = one;
    for (int other = 0; other < one; ++other) {
      if (!groups[one].usable.intersects(groups[other].usable)) continue;
      std::replace(set_of.begin(), set_of.begin() + one, int{set_of[other]}, one);
    }
  }
  std::vector<std::vector<RanksNearSameCpus*>> sets(groups.size());
  for (int one = 0; one < length(groups); ++one) sets[set_of[one]].push_back(&groups[one]);
  std::erase_if(sets, [](const auto& set) { return set.empty(); });
  return sets;
}

}  // namespace

std::vector<CpuSet> CpuAllocator::assign(const std::vector<WantedCpus>& wants) const {
  auto groups = group_by_near_cpus(wants, pool_);
  for (const auto& overlapping : find_overlapping_groups(groups)) {
    if (overlapping.size() == 1 && !overlapping[0]->far) {
      overlapping[0]->owned = overlapping[0]->usable;
    } else if (!divide_overlapping_cpus(topology_, layout_, overlapping, Granularity::core)) {
      divide_overlapping_cpus(topology_, layout_, overlapping, Granularity::thread);
    }
  }
  std::vector<CpuSet> shares(wants.size());
  for (const RanksNearSameCpus& group : groups) {
    auto parts = layout_.divide(group.owned, length(group.members));
    for (int i = 0; i < length(parts); ++i) shares[group.members[i]] = std::move(parts[i]);
  }
  return shares;
}

CpuSet CpuAllocator::everything_near(const CpuSet& near) const {
  if (near.intersects(pool_)) return near & pool_;
  const NodeSet home = home_nodes(topology_, near);
  std::map<int, CpuSet> by_distance;
  for (const auto& node : topology_.numa_nodes) {
    if (node.cpus.intersects(pool_)) by_distance[numa_distance(topology_, home, node)] |= node.cpus;
  }
  return by_distance.empty() ? pool_ : by_distance.begin()->second & pool_;
}

CpuSet CpuAllocator::trim(const CpuSet& share, int cores) const {
  const auto units = fastest_first(layout_.units(share, Granularity::core));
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

void CpuAllocator::resize(std::vector<CpuSet>& shares, const std::vector<WantedCpus>& wants,
                          int cores) const {
  if (const int have = layout_.cores_of(pool_).size(); have / length(shares) < cores) {
    reject("{} of {} each cannot fit: the job has {} (CPUs {})", count_of(length(shares), "rank"),
           count_of(cores, "core"), count_of(have, "core"), pool_.str());
  }
  CpuSet idle = pool_;
  std::vector<int> missing(shares.size(), cores);
  const auto take_from = [&](int rank, const CpuSet& cpus) {
    for (const CpuUnit& unit : fastest_first(layout_.units(cpus & idle, Granularity::core))) {
      if (missing[rank] == 0) break;
      const CpuSet core = topology_.cores[unit.domain[CpuUnit::core]] & pool_;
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
      take_from(rank, CpuAllocator(topology_, layout_, idle).everything_near(wants[rank].near));
    }
  }
}

}  // namespace rankbind
