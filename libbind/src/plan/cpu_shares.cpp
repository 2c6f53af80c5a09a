#include "plan/cpu_shares.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>

#include "support/errors.hpp"
#include "support/lists.hpp"
#include "support/text.hpp"
#include "topology/queries.hpp"

namespace rankbind {
namespace {

/// Claims on the same CPUs.
struct Group {
  CpuSet near;
  /// What it may take: the near and extra CPUs in the pool, or the whole pool if it is far.
  CpuSet reach;
  bool far = false;
  std::vector<int> members;
  CpuSet owned;
};

/// Groups that overlap: GPUs at different depths of the tree, or a far GPU and all the others.
/// They take turns, one unit for each member, so that shares are as even as reaches allow.
class Contest {
 public:
  Contest(const Topology& topology, const CpuLayout& layout, const std::vector<Group*>& groups,
          Grain grain) {
    CpuSet everything;
    for (const Group* group : groups) everything |= group->reach;
    std::map<std::tuple<int, IdSet, IdSet>, int> lot_with;
    for (Unit& unit : layout.units(everything, grain)) {
      const int node = unit.domain[Unit::numa_node];
      IdSet near_to;
      IdSet in_reach_of;
      for (int group = 0; group < length(groups); ++group) {
        if (groups[group]->near.intersects(unit.cpus)) near_to.insert(group);
        if (groups[group]->reach.intersects(unit.cpus)) in_reach_of.insert(group);
      }
      const auto [found, is_new] =
          lot_with.emplace(std::tuple(node, near_to, in_reach_of), length(lots_));
      if (is_new) lots_.push_back({{}, node, near_to.size()});
      lots_[found->second].units.push_back(std::move(unit.cpus));
      ++lots_[found->second].free;
    }
    for (Group* group : groups) enter(topology, *group, length(layout.units(group->near, grain)));
  }

  /// Sets what each group owns. Returns whether every member has a unit.
  bool settle() {
    for (bool progress = true; std::exchange(progress, false);) {
      for (Player& player : players_) {
        for (int left = length(player.group->members); left > 0 && take(player); --left) {
          progress = true;
        }
      }
    }
    std::vector<int> next(lots_.size());
    bool enough = true;
    for (Player& player : players_) {
      Group& group = *player.group;
      group.owned = {};
      for (const Option& option : player.options) {
        for (int i = 0; i < option.taken; ++i) {
          group.owned |= lots_[option.lot].units[next[option.lot]++];
        }
      }
      if (player.taken < length(group.members)) {
        group.owned = group.reach;
        enough = false;
      }
    }
    return enough;
  }

 private:
  /// Units that no group tells apart. Only counts are dealt, so that shares come out unbroken.
  struct Lot {
    std::vector<CpuSet> units;
    int node = 0;
    int near_groups = 0;
    int free = 0;
  };
  struct Option {
    int lot = 0;
    /// Lower is better: near, then wanted by nobody, then by NUMA distance, then by fewest rivals.
    std::tuple<bool, bool, int, int> cost;
    int taken = 0;
  };
  struct Player {
    Group* group = nullptr;
    std::vector<Option> options;
    int limit = 0;
    int taken = 0;
  };

  void enter(const Topology& topology, Group& group, int near_units) {
    Player& player = players_.emplace_back();
    player.group = &group;
    // A far group takes no more than it would have had near its GPU.
    player.limit =
        group.far ? std::max(near_units, length(group.members)) : std::numeric_limits<int>::max();
    const NodeSet home = home_nodes(topology, group.near);
    for (int index = 0; index < length(lots_); ++index) {
      const Lot& lot = lots_[index];
      if (!group.reach.intersects(lot.units.front())) continue;
      const int distance = topology.numa_nodes.empty()
                               ? 0
                               : numa_distance(topology, home, topology.numa_nodes[lot.node]);
      const bool near = group.near.intersects(lot.units.front());
      player.options.push_back({index, {!near, lot.near_groups > 0, distance, lot.near_groups}});
    }
  }

  bool take(Player& player) {
    // Among equals, keep to one unwanted lot, but spread over those that others need.
    const auto rank = [&](const Option& option) {
      const Lot& lot = lots_[option.lot];
      const bool started = lot.near_groups == 0 && option.taken > 0;
      return std::tuple(lot.free == 0, option.cost, !started, -lot.free);
    };
    Option& best = *std::ranges::min_element(player.options, {}, rank);
    if (player.taken == player.limit || lots_[best.lot].free == 0) return false;
    --lots_[best.lot].free;
    ++best.taken;
    ++player.taken;
    return true;
  }

  std::vector<Lot> lots_;
  std::vector<Player> players_;
};

std::vector<Group> group_claims(const std::vector<Claim>& claims, const CpuSet& pool) {
  std::vector<Group> groups;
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
  std::ranges::stable_sort(groups, {}, [](const Group& group) {
    return std::tuple(group.far, group.reach.size(), group.near.first());
  });
  return groups;
}

/// Sorts groups into sets such that the reaches of different sets do not overlap.
std::vector<std::vector<Group*>> find_rivals(std::vector<Group>& groups) {
  std::vector<int> set_of(groups.size());
  for (int one = 0; one < length(groups); ++one) {
    set_of[one] = one;
    for (int other = 0; other < one; ++other) {
      if (!groups[one].reach.intersects(groups[other].reach)) continue;
      std::replace(set_of.begin(), set_of.begin() + one, int{set_of[other]}, one);
    }
  }
  std::vector<std::vector<Group*>> sets(groups.size());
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
    } else if (!Contest(topology_, layout_, rivals, Grain::core).settle()) {
      Contest(topology_, layout_, rivals, Grain::thread).settle();
    }
  }
  std::vector<CpuSet> shares(claims.size());
  for (const Group& group : groups) {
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
        "{} for each rank cannot fit: with every GPU taken to be busy, a rank's share is {} (CPUs "
        "{})",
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
  for (int rank = 0; rank < length(shares); ++rank)
    take_from(rank, std::exchange(shares[rank], {}));
  for (int rank = 0; rank < length(shares); ++rank) {
    while (missing[rank] > 0) {
      take_from(rank, CpuDealer(topology_, layout_, idle).everything_near(claims[rank].near));
    }
  }
}

}  // namespace rankbind
