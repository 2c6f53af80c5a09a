#pragma once

#include "rankbind/plan.hpp"

namespace rankbind {

/// Gives every thread of this process the rank's CPUs, the calling thread its memory policy, and
/// the process its variables. Adds a warning to `rank` for whatever it could not reach.
/// If it throws, it has first put everything back.
void bind_process(RankPlan& rank, bool verify);

}  // namespace rankbind
