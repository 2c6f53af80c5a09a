#pragma once

#include "lease/lock_file.hpp"
#include "rankbind/gpus.hpp"

namespace rankbind {

/// One party's handle on one GPU's lease.
///
/// A lease is a lock on a file, which reaches into every container that shares the directory. Its
/// holder also listens on a socket with an abstract name, which nobody can remove as they can a
/// file.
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

  /// The file as it now is in the directory.
  const LockFile& file();

 private:
  [[nodiscard]] std::optional<LeaseHolder> listener() const;

  LockFile file_;
  std::string socket_name_;
  Fd socket_;
  bool held_ = false;
  pid_t owner_;
};

}  // namespace rankbind
