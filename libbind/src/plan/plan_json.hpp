#pragma once

#include "rankbind/plan.hpp"

namespace rankbind {

/// What `rankbind plan --json` prints.
std::string plan_json(const Plan& plan);

/// The value of RANKBIND_PLAN: the rank's entry in that JSON, without its reasons.
std::string encode_rank(const RankPlan& rank);

/// Throws InputError if `text` is not what `encode_rank` writes.
RankPlan decode_rank(std::string_view text);

}  // namespace rankbind
