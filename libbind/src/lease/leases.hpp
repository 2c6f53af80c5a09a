#pragma once

#include "base/text.hpp"
#include "lease/gpu_lock.hpp"

namespace rankbind {

/// One party's handle on the leases of some GPUs, which it counts by their place, and on the line
/// in which parties wait for them.
///
/// A waiter takes the next ticket in a file that all GPUs share, and marks each GPU that would do
/// for it. Nobody leases a GPU that an earlier ticket has marked. A waiter renews its ticket
/// whenever it tries again, so one that is stopped holds nobody up, whether or not /proc shows it.
class Leases {
 public:
  Leases(const std::string& directory, const Words& names);

  /// The first `count` of the candidates that are free or already ours: all of them, or none.
  /// On failure with `wait_in_line`, it joins the line or keeps its place. Try again within a
  /// second.
  std::optional<std::vector<int>> take(const std::vector<int>& candidates, int count,
                                       bool wait_in_line);
  void release(int device) { locks_[device].release(); }
  void leave_line();

  /// Whether `take` could have it now.
  [[nodiscard]] bool is_free(int device) { return !other_holder(device) && !is_awaited(device); }
  [[nodiscard]] std::optional<LeaseHolder> other_holder(int device) {
    return locks_[device].other_holder();
  }
  /// Those that are ahead of us, first to last.
  [[nodiscard]] std::vector<LeaseHolder> waiters(int device);

 private:
  [[nodiscard]] bool is_awaited(int device) { return !waiters(device).empty(); }
  void keep_place(const std::vector<int>& candidates);
  LockFile& line();

  std::string directory_;
  std::vector<GpuLock> locks_;
  /// Opened when there is first a waiter.
  std::optional<LockFile> line_;
  std::optional<off_t> ticket_;
};

}  // namespace rankbind
