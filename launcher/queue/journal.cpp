#include "queue/journal.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "base/json.hpp"
#include "base/text.hpp"

namespace rankbind {
namespace {

constexpr int version = 1;
/// Every run starts with a line that starts like this.
constexpr std::string_view signature = R"({"journal":"rankbind queue")";
constexpr std::size_t longest_line = std::size_t{16} << 20;

std::size_t key_of(std::string_view command, std::uint32_t occurrence) {
  return std::hash<std::string_view>()(command) + occurrence * 0x9e3779b97f4a7c15;
}

double unix_seconds(std::chrono::system_clock::time_point time) {
  return static_cast<double>(
             std::chrono::floor<std::chrono::microseconds>(time).time_since_epoch().count()) /
         1e6;
}

}  // namespace

bool CompletedJobs::read_line(std::string_view line) {
  if (trim(line).empty()) return true;
  Json record;
  try {
    record = parse_json(line);
    if (!record.contains("journal")) {
      std::string command = record.at("command");
      if (record.contains("command_bytes")) {
        const auto bytes = record["command_bytes"].get<std::vector<unsigned char>>();
        command.assign(bytes.begin(), bytes.end());
      }
      if (record.at("succeeded") != true) return true;
      take_number(record.value("job", std::int64_t{0}));
      entries_[key_of(command, record.at("occurrence"))].succeeded = true;
      return true;
    }
  } catch (const std::exception&) {
    return false;
  }
  if (record["version"] != version) {
    reject("it has version {}, and this rankbind reads version {}", to_text(record["version"]),
           version);
  }
  return true;
}

void CompletedJobs::take_number(std::int64_t number) {
  if (number < 1 || number > std::int64_t{1} << 28) return;
  if (number >= std::ssize(taken_numbers_)) taken_numbers_.resize(number + 1);
  taken_numbers_[number] = true;
}

std::int64_t CompletedJobs::assign_number(std::int64_t place, std::int64_t total) {
  if (place >= std::ssize(taken_numbers_) || !taken_numbers_[place]) return place;
  const std::int64_t fresh = std::max<std::int64_t>(std::ssize(taken_numbers_), total + 1);
  take_number(fresh);
  return fresh;
}

std::uint32_t CompletedJobs::count(std::string_view command) {
  return ++entries_[key_of(command, 1)].lines;
}

bool CompletedJobs::succeeded(std::string_view command, std::uint32_t occurrence) const {
  const auto found = entries_.find(key_of(command, occurrence));
  return found != entries_.end() && found->second.succeeded;
}

Journal::Journal(std::string path, bool resume, CompletedJobs& completed)
    : path_(std::move(path)),
      file_(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  try {
    struct stat status {};
    if (!file_ || fstat(file_.get(), &status) != 0) throw InputError(error_text(errno));
    lock(resume);
    if (S_ISREG(status.st_mode) && lseek(file_.get(), 0, SEEK_END) > 0) {
      if (!resume) reject("it exists; continue with --resume, or remove it to run every job again");
      is_new_ = false;
      replay(completed);
    }
  } catch (const InputError& error) {
    reject("cannot use journal {}: {}", quote(path_), error.what());
  }
  write_line(fmt::format(R"({},"version":{},"start":{:.6f}}})", signature, version,
                         unix_seconds(std::chrono::system_clock::now())));
}

// A queue that was just killed takes a moment to end its jobs.
void Journal::lock(bool wait) {
  for (int tries_left = wait ? 200 : 0; flock(file_.get(), LOCK_EX | LOCK_NB) != 0; --tries_left) {
    if (errno != EWOULDBLOCK) {
      reject("it cannot be locked ({}); choose another with --journal", error_text(errno));
    }
    if (tries_left == 0) reject("another queue is using it");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

void Journal::replay(CompletedJobs& completed) {
  std::string unread;
  bool first = true;
  const auto take = [&](std::string_view line) {
    line = trim(without_byte_order_mark(line));
    // The first line may itself be torn.
    if (std::exchange(first, false) && !line.starts_with(signature) &&
        (line.empty() || !signature.starts_with(line))) {
      reject("it is not a journal of rankbind's");
    }
    damaged_lines_ += completed.read_line(line) ? 0 : 1;
  };
  std::array<char, 65536> buffer;
  for (off_t offset = 0;;) {
    const ssize_t count = pread(file_.get(), buffer.data(), buffer.size(), offset);
    if (count < 0) throw InputError(error_text(errno));
    if (count == 0) break;
    offset += count;
    std::size_t start = 0;
    std::size_t end = unread.size();
    unread.append(buffer.data(), static_cast<std::size_t>(count));
    for (; (end = unread.find('\n', end)) != std::string::npos; start = ++end) {
      take(std::string_view(unread).substr(start, end - start));
    }
    if (unread.erase(0, start).size() > longest_line) {
      reject("a line is longer than the limit of 16 MiB");
    }
  }
  torn_ = !unread.empty();
  if (torn_) take(unread);
}

void Journal::write_line(const std::string& line) {
  const bool after_tear = std::exchange(torn_, true);
  if (!write_all(file_.get(), (after_tear ? "\n" : "") + line + '\n')) {
    throw_errno("cannot write journal {}", quote(path_));
  }
  torn_ = false;
}

void Journal::append(const JobRecord& record) {
  Json line;
  line["job"] = record.number;
  line["command"] = record.command;
  if (!is_utf8(record.command)) {
    line["command_bytes"] =
        std::vector<unsigned char>(record.command.begin(), record.command.end());
  }
  line["occurrence"] = record.occurrence;
  line["attempt"] = record.attempt;
  line["gpus"] = record.gpus;
  line["start"] = unix_seconds(record.start);
  line["end"] = unix_seconds(record.end);
  line["status"] = record.status;
  line["succeeded"] = record.failure.empty();
  if (!record.failure.empty()) line["failure"] = record.failure;
  line["log"] = record.log;
  write_line(to_text(line));
}

void Journal::sync() {
  if (fdatasync(file_.get()) != 0 && errno != EINVAL) {
    throw_errno("cannot write journal {}", quote(path_));
  }
}

}  // namespace rankbind
