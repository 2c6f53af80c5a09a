#pragma once

#include <cstdint>

namespace rankbind {

/// Which of a list's jobs fall to one node's queue. It depends on nothing that changes while queues
/// run, so they agree without talking.
struct QueuePart {
  int node = 0;
  int nodes = 1;
  /// Whether it was asked for with --all-nodes, if only of one.
  bool is_shared = false;

  /// Jobs are dealt out in rounds. Each round starts one node further on, or a node would get only
  /// one value of a grid's last axis. `place` counts from 1.
  [[nodiscard]] bool has_job(std::int64_t place) const {
    return (place - 1 + (place - 1) / nodes) % nodes == node;
  }

  [[nodiscard]] std::int64_t jobs_of(std::int64_t total) const {
    std::int64_t count = total / nodes;
    for (auto place = count * nodes + 1; place <= total; ++place) count += has_job(place) ? 1 : 0;
    return count;
  }
};

}  // namespace rankbind
