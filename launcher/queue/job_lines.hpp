#pragma once

#include <cstdint>
#include <ctime>

#include "os/files.hpp"

namespace rankbind {

/// Splits a job file into its jobs' lines as its bytes arrive. It does no I/O.
class JobLineParser {
 public:
  /// The kernel passes no longer argument to a shell.
  static constexpr std::size_t longest_line = 120'000;

  /// Empty data is the end of the file.
  void feed(std::string_view data);

  /// The next line that is neither blank nor a comment, trimmed. Nothing if more data is needed.
  /// Throws InputError for a line that cannot be a command.
  std::optional<std::string> next();

  [[nodiscard]] bool finished() const { return at_end_ && start_ == buffer_.size(); }

 private:
  std::string buffer_;
  std::size_t start_ = 0;
  std::int64_t line_number_ = 0;
  bool at_end_ = false;
};

/// A job file, or a stream of jobs. It holds only a little of either at a time.
class JobLines {
 public:
  /// "-" is stdin. A plain file is read through once first, so a bad line stops the queue before
  /// it starts. Throws InputError.
  explicit JobLines(const std::string& path);

  /// Nothing at the end, or if a stream has no whole line yet. Never blocks.
  std::optional<std::string> next();
  [[nodiscard]] bool finished() const { return parser_.finished(); }

  /// The descriptor to wait on when `next` gives nothing.
  [[nodiscard]] int descriptor() const { return file_.get(); }
  /// Unknown for a stream.
  [[nodiscard]] std::optional<std::int64_t> total() const { return total_; }

 private:
  std::string name_;
  Fd file_;
  JobLineParser parser_;
  std::optional<std::int64_t> total_;
  /// Of a file that is too large to hold.
  std::optional<timespec> modified_;
};

}  // namespace rankbind
