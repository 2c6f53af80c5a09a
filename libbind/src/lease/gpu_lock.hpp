#pragma once

#include "os/files.hpp"
#include "rankbind/gpus.hpp"

namespace rankbind {

/// One party's handle on one GPU's lease. Two handles exclude each other, even in one process.
///
/// A lease is a lock on a file that is never read or written, so a file that someone else planted
/// can do no harm. The length of the locked range says who holds it.
class GpuLock {
 public:
  /// Throws Error if the directory or the file is not safe to use.
  GpuLock(const std::string& directory, const std::string& name);
  GpuLock(GpuLock&&) noexcept = default;
  GpuLock& operator=(GpuLock&&) = delete;
  ~GpuLock();

  [[nodiscard]] bool held() const { return held_; }
  bool try_lease();
  void release();
  [[nodiscard]] std::optional<LeaseHolder> other_holder();

  /// A party that waits for several GPUs claims the next turn on each. Without that, parties that
  /// need only one would take them in turns for ever.
  bool try_claim_next_turn();
  void give_up_turn();
  [[nodiscard]] bool next_turn_is_anothers();

 private:
  void open_file();
  /// A cleaner of /tmp may have removed the file, and others would then lock a new one.
  void reopen_if_removed();

  std::string directory_;
  std::string name_;
  Fd file_;
  bool held_ = false;
  bool has_turn_ = false;
  /// A forked child shares our locks, and must not end them.
  int owner_;
};

/// Leases the first `count` of the locks that are free or already ours: all of them, or none.
/// Returns their places in the list. On failure with `wait_in_line`, claims the next turns.
std::optional<std::vector<int>> lease_all(const std::vector<GpuLock*>& locks, int count,
                                          bool wait_in_line);

}  // namespace rankbind
