#include "queue/journal.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <set>
#include <thread>

#include "base/lists.hpp"
#include "base/messages.hpp"

namespace rankbind {
namespace {

std::size_t key_of(std::string_view command, std::uint32_t occurrence) {
  return std::hash<std::string_view>()(command) + occurrence * 0x9e3779b97f4a7c15;
}

double unix_seconds(std::chrono::system_clock::time_point time) {
  return static_cast<double>(
             std::chrono::floor<std::chrono::microseconds>(time).time_since_epoch().count()) /
         1e6;
}

[[noreturn]] void refuse_existing() {
  reject(
      "it exists; continue with --resume, or remove it and any .node-N files to run every job "
      "again");
}

/// The fields that a job has from its start.
Json started_json(const JobRecord& record) {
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
  line["log"] = record.log;
  for (const auto& [name, value] : record.parameters) line["parameters"][name] = value;
  return line;
}

}  // namespace

void CompletedJobs::add(const Json& line) {
  if (line.contains("journal")) return;
  std::string command = line.at("command");
  if (line.contains("command_bytes")) {
    const auto bytes = line["command_bytes"].get<std::vector<unsigned char>>();
    command.assign(bytes.begin(), bytes.end());
  }
  if (line.at("succeeded") != true) return;
  take_number(line.value("job", std::int64_t{0}));
  entries_[key_of(command, line.at("occurrence"))].succeeded = true;
}

std::int64_t CompletedJobs::add_files(const Words& files) {
  std::int64_t damaged = 0;
  for (const auto& file : files) {
    try {
      damaged += read_journal(file, [this](const Json& line) { add(line); });
    } catch (const InputError& error) {
      reject("cannot use journal {}: {}", quote(file), error.what());
    }
  }
  return damaged;
}

void CompletedJobs::take_number(std::int64_t number) {
  if (number < 1 || number > std::int64_t{1} << 28) return;
  if (number >= std::ssize(taken_numbers_)) taken_numbers_.resize(number + 1);
  taken_numbers_[number] = true;
}

std::int64_t CompletedJobs::assign_number(std::int64_t place, std::int64_t total, QueuePart part) {
  if (place >= std::ssize(taken_numbers_) || !taken_numbers_[place]) return place;
  std::int64_t fresh = std::max<std::int64_t>(std::ssize(taken_numbers_), total + 1);
  while (!part.has_job(fresh)) ++fresh;  // Other nodes are choosing too.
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

Journal::Journal(const std::string& journal, QueuePart part, bool resume,
                 std::optional<std::int64_t> total, CompletedJobs& completed)
    : path_(journal_file(journal, part)) {
  Words files;
  try {
    check_others(journal, journal_files(journal), part, resume);
    file_.reset(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    if (!file_) throw InputError(error_text(errno));
    lock(resume);
    files = journal_files(journal);
    if (!resume && contains(files, path_)) refuse_existing();
  } catch (const InputError& error) {
    reject("cannot use journal {}: {}", quote(path_), error.what());
  }
  is_new_ = files.empty();
  damaged_lines_ = completed.add_files(files);
  char last = '\n';
  torn_ = pread(file_.get(), &last, 1, lseek(file_.get(), 0, SEEK_END) - 1) == 1 && last != '\n';

  Json header{{"journal", "rankbind queue"},
              {"version", journal_version},
              {"start", unix_seconds(std::chrono::system_clock::now())},
              {"host", host_name()}};
  if (total) header["total"] = *total;
  write_line(to_text(header));
}

Journal::~Journal() { unlink(running_file(path_).c_str()); }

// The files of this run's other nodes are theirs to judge.
void Journal::check_others(const std::string& journal, const Words& files, QueuePart part,
                           bool resume) const {
  std::set<std::string> ours{path_};
  for (int node = 0; part.is_shared && node < part.nodes; ++node) {
    ours.insert(journal_file(journal, {node, part.nodes, true}));
  }
  for (const auto& file : files) {
    if (ours.contains(file)) continue;
    if (is_in_use(file)) reject("another queue is using it, as {}", quote(file));
    if (!resume) refuse_existing();
  }
}

// A queue that was just killed takes a moment to end its jobs, and --status a shorter one to look.
void Journal::lock(bool wait) {
  for (int tries_left = wait ? 200 : 5; flock(file_.get(), LOCK_EX | LOCK_NB) != 0; --tries_left) {
    if (errno != EWOULDBLOCK) {
      reject("it cannot be locked ({}); choose another with --journal", error_text(errno));
    }
    if (tries_left == 0) reject("another queue is using it");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

void Journal::write_line(const std::string& line) {
  const bool after_tear = std::exchange(torn_, true);
  if (!write_all(file_.get(), (after_tear ? "\n" : "") + line + '\n')) {
    throw_errno("cannot write journal {}", quote(path_));
  }
  torn_ = false;
}

void Journal::note_running(const std::vector<const JobRecord*>& jobs) const {
  std::string text;
  for (const JobRecord* job : jobs) text += to_text(started_json(*job)) + '\n';
  const std::string draft = running_file(path_) + ".new";
  const Fd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666));
  if (file &&
      (!write_all(file.get(), text) || rename(draft.c_str(), running_file(path_).c_str()) != 0)) {
    unlink(draft.c_str());
  }
}

void Journal::append(const JobRecord& record) {
  Json line = started_json(record);
  line["end"] = unix_seconds(record.end);
  line["status"] = record.status;
  line["succeeded"] = record.failure.empty();
  if (!record.failure.empty()) line["failure"] = record.failure;
  if (record.left_processes) line["left_processes"] = true;
  write_line(to_text(line));
}

void Journal::sync() {
  if (fdatasync(file_.get()) != 0 && errno != EINVAL) {
    throw_errno("cannot write journal {}", quote(path_));
  }
}

}  // namespace rankbind
