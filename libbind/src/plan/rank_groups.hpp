#pragma once

#include "base/text.hpp"
#include "rankbind/plan.hpp"

namespace rankbind {

/// The local ranks that have the same reason or warning.
struct RankGroup {
  std::string text;
  IdSet ranks;

  /// "rank 3", or "ranks 0-2".
  [[nodiscard]] std::string who() const;
};

/// A group for each distinct text that is not empty, in the order in which they first come.
std::vector<RankGroup> group_ranks(const Plan& plan,
                                   const std::function<Words(const RankPlan&)>& texts_of);

}  // namespace rankbind
