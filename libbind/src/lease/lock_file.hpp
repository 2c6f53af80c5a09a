#pragma once

#include <sys/types.h>

#include "os/files.hpp"

namespace rankbind {

/// A file in the lease directory that is never read or written, so one that someone else planted
/// can do no harm. Where a lock on it starts and how long it is carry all that there is to say. Two
/// handles exclude each other, even in one process.
class LockFile {
 public:
  /// Throws Error if the directory or the file is not safe to use.
  LockFile(std::string directory, std::string name);
  LockFile(LockFile&&) noexcept = default;
  LockFile& operator=(LockFile&&) = delete;
  ~LockFile();

  /// A size of 0 reaches to the end of the file's range.
  struct Range {
    off_t start = 0;
    off_t size = 0;
  };
  [[nodiscard]] bool lock(Range range) const;
  void unlock(Range range) const;
  /// Other handles' locks that touch the range, in order.
  [[nodiscard]] std::vector<Range> others_locks(Range range) const;

  /// A cleaner of /tmp may have removed the file, and others would then lock a new one. Returns
  /// whether it has, and so whether this handle's locks are gone.
  bool reopen_if_removed();

 private:
  void open_file();

  std::string directory_;
  std::string name_;
  Fd file_;
  /// A forked child shares our locks, and must not end them.
  pid_t owner_;
};

}  // namespace rankbind
