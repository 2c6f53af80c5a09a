#pragma once

#include "model/observation.hpp"

namespace rankbind {

/// Lightning and torch.multiprocessing start ranks without a launcher's variables: as a rank's own
/// children, or as siblings. This gives those, and their workers, a membership of their own.
void number_self_started_ranks(std::vector<Observation>& processes);

}  // namespace rankbind
