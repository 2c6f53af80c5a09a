#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "rankbind/plan.hpp"
#include "run/rank_output.hpp"
#include "wireup/wire_up.hpp"

namespace rankbind {

struct Supervision {
  OutputOptions output;
  /// Let the other ranks finish when one fails.
  bool keep_going = false;
  /// From the signal that ends a job to SIGKILL.
  std::chrono::milliseconds grace = std::chrono::seconds(5);
  std::optional<std::chrono::milliseconds> timeout;

  bool operator==(const Supervision&) const = default;
};

/// Ranks of one program on this node.
struct LocalRanks {
  /// What every rank has in common. Each adds its plan's variables.
  Child program;
  std::vector<RankPlan> ranks;
  Supervision supervision;
  /// The program explains its own failures, so an exit status needs no message from us.
  bool explains_itself = false;
  WireUpOptions wire_up;
};

/// Runs the ranks to their end, leaves nothing behind, and returns the job's exit status.
int run_local_ranks(const LocalRanks& local);

}  // namespace rankbind
