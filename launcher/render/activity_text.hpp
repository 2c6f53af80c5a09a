#pragma once

#include "base/json.hpp"
#include "base/text.hpp"
#include "process/rank_activity.hpp"

namespace rankbind {

/// A line for each group of ranks that are doing the same, the oddest group first.
Words activity_lines(std::span<const RankActivity> ranks);

Json activity_json(std::span<const RankActivity> ranks);

}  // namespace rankbind
