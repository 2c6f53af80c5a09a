#include "plan/rank_groups.hpp"

namespace rankbind {

std::string RankGroup::who() const {
  return (ranks.size() == 1 ? "rank " : "ranks ") + ranks.str();
}

std::vector<RankGroup> group_ranks(const Plan& plan,
                                   const std::function<Words(const RankPlan&)>& texts_of) {
  std::vector<RankGroup> groups;
  std::map<std::string, std::size_t> place_of;
  for (const RankPlan& rank : plan.ranks) {
    for (const auto& text : texts_of(rank)) {
      if (text.empty()) continue;
      const auto [entry, is_new] = place_of.try_emplace(text, groups.size());
      if (is_new) groups.push_back({text, {}});
      groups[entry->second].ranks.insert(rank.local_rank);
    }
  }
  return groups;
}

}  // namespace rankbind
