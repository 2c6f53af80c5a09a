#include "plan/overlapping_cpus.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>

#include "base/lists.hpp"
#include "model/queries.hpp"

namespace rankbind {
namespace {

/// The groups take turns, one unit for each member, so that shares are as even as reaches allow.
class Contest {
 public:
  Contest(const Topology& topology, const CpuLayout& layout, const std::vector<ClaimGroup*>& groups,
          Grain grain) {
    CpuSet everything;
    for (const ClaimGroup* group : groups) everything |= group->reach;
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
    for (ClaimGroup* group : groups) {
      enter(topology, *group, length(layout.units(group->near, grain)));
    }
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
      ClaimGroup& group = *player.group;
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
    ClaimGroup* group = nullptr;
    std::vector<Option> options;
    int limit = 0;
    int taken = 0;
  };

  void enter(const Topology& topology, ClaimGroup& group, int near_units) {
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

}  // namespace

bool settle_contest(const Topology& topology, const CpuLayout& layout,
                    const std::vector<ClaimGroup*>& groups, Grain grain) {
  return Contest(topology, layout, groups, grain).settle();
}

}  // namespace rankbind
