#include "queue/job_lines.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace rankbind {

void JobLineParser::feed(std::string_view data) {
  buffer_.erase(0, std::exchange(start_, 0)).append(data);
  at_end_ = data.empty();
}

std::optional<std::string> JobLineParser::next() {
  while (start_ < buffer_.size()) {
    const std::string_view rest = std::string_view(buffer_).substr(start_);
    // A line may end in LF, CRLF or CR. What follows a last CR is not known yet.
    const auto end = rest.find_first_of("\r\n");
    std::string_view line = rest.substr(0, end);
    if (line.size() > longest_line) {
      reject("line {} is longer than the limit of {} bytes", line_number_ + 1, longest_line);
    }
    if (line.find('\0') != std::string_view::npos) {
      reject("line {} has a NUL byte; is the file UTF-16, or not text?", line_number_ + 1);
    }
    if (!at_end_ && (end == std::string_view::npos || rest.substr(end) == "\r")) break;
    start_ += std::min(line.size() + (rest.substr(line.size(), 2) == "\r\n" ? 2 : 1), rest.size());
    ++line_number_;

    line = trim(without_byte_order_mark(line));
    if (!line.empty() && !line.starts_with('#')) return std::string(line);
  }
  return std::nullopt;
}

JobLines::JobLines(const std::string& path)
    : name_(path == "-" ? "stdin" : "job file " + quote(path)),
      file_(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                        : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  struct stat status {};
  if (!file_ || fstat(file_.get(), &status) != 0 || S_ISDIR(status.st_mode)) {
    const int error = S_ISDIR(status.st_mode) ? EISDIR : errno;
    reject("cannot read {}: {}", name_, error_text(error));
  }
  if (isatty(file_.get()) != 0) {
    reject("{} is a terminal; give the jobs in a file or a pipe", name_);
  }
  if (!S_ISREG(status.st_mode)) return;

  const off_t start = lseek(file_.get(), 0, SEEK_CUR);
  total_ = 0;
  while (next()) ++*total_;
  lseek(file_.get(), start, SEEK_SET);
  parser_ = {};
  // The user may edit the file while we run. One of any usual size is safe in memory by then.
  constexpr off_t largest_to_hold = 4 << 20;
  if (status.st_size > largest_to_hold) {
    modified_ = status.st_mtim;
    return;
  }
  parser_.feed(read_up_to(file_, largest_to_hold).value_or(""));
  parser_.feed({});
}

std::optional<std::string> JobLines::next() {
  try {
    for (;;) {
      if (auto line = parser_.next(); line || finished()) return line;
      pollfd readable{file_.get(), POLLIN, 0};
      if (poll(&readable, 1, 0) <= 0) return std::nullopt;
      std::array<char, 65536> buffer;
      const ssize_t count = read(file_.get(), buffer.data(), buffer.size());
      if (count < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
      if (count < 0) throw InputError(error_text(errno));
      if (struct stat now{};
          modified_ && fstat(file_.get(), &now) == 0 &&
          (now.st_mtim.tv_sec != modified_->tv_sec || now.st_mtim.tv_nsec != modified_->tv_nsec)) {
        reject("it changed while the queue was reading it; continue with --resume");
      }
      parser_.feed({buffer.data(), static_cast<std::size_t>(count)});
    }
  } catch (const InputError& error) {
    reject("{}: {}", name_, error.what());
  }
}

}  // namespace rankbind
