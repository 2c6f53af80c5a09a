#pragma once

#include <span>

#include "discover/hwloc_handle.hpp"
#include "rankbind/plan.hpp"
#include "supervise/event_loop.hpp"
#include "wireup/mpi_library.hpp"

namespace rankbind {

/// Serves PMIx to Open MPI, through libpmix. A process can have only one, and it is never shut
/// down: that takes longer than a short job, and all its files are in the job's scratch directory.
class PmixServer {
 public:
  using EventHandler = std::function<void(const MpiEvent&)>;

  static bool is_built();

  /// Throws Error if libpmix is missing or will not start. `on_event` is called from the loop.
  PmixServer(EventLoop& loop, std::span<const RankPlan> ranks, std::span<const int> programs,
             const HwlocTree& tree, const std::string& scratch, EventHandler on_event);

  /// Adds the variables by which the rank finds the server.
  void connect(Environment& environment, int rank) const;

  /// Handles whatever the ranks have sent.
  void read();

 private:
  std::string job_name_;
  Environment open_mpi_settings_;
  EventHandler on_event_;
  Fd events_;
};

}  // namespace rankbind
