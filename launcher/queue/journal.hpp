#pragma once

#include <chrono>
#include <cstdint>
#include <unordered_map>

#include "queue/job_source.hpp"
#include "queue/journal_files.hpp"

namespace rankbind {

/// One run of one job.
struct JobRecord {
  std::int64_t number = 0;
  std::string command;
  std::uint32_t occurrence = 1;
  int attempt = 1;
  std::vector<int> gpus;
  std::chrono::system_clock::time_point start, end;
  int status = 0;
  /// How it failed. Empty if it succeeded.
  std::string failure;
  std::string log;
  std::vector<Parameter> parameters;
  bool left_processes = false;
};

/// Which jobs have succeeded, in a few dozen bytes each. A job is known by its command and by which
/// of the equal commands it is, so lines may be added and moved between runs.
class CompletedJobs {
 public:
  /// Takes in one line of a journal. Throws if it is damaged.
  void add(const Json& line);
  /// Takes in the files of a journal, and returns how many of their lines are damaged.
  std::int64_t add_files(const Words& files);

  /// Counts one more line with this command. Returns how many there have been, this one included.
  std::uint32_t count(std::string_view command);
  [[nodiscard]] bool succeeded(std::string_view command, std::uint32_t occurrence) const;

  /// The number for the job at `place` in a file of `total` jobs: that place, unless a job that
  /// succeeded had it. Outputs are often named by number, and must not be overwritten.
  std::int64_t assign_number(std::int64_t place, std::int64_t total, QueuePart part);

 private:
  void take_number(std::int64_t number);

  std::vector<bool> taken_numbers_;
  struct Entry {
    /// Only in a command's first occurrence.
    std::uint32_t lines = 0;
    bool succeeded = false;
  };
  std::unordered_map<std::size_t, Entry> entries_;  // By hash: a million jobs' text would not fit.
};

/// The append-only record of a queue, which no other queue may use meanwhile.
class Journal {
 public:
  /// With `resume`, reads an existing journal into `completed`; without, refuses one. `total` is
  /// the number of jobs in the whole list.
  Journal(const std::string& journal, QueuePart part, bool resume,
          std::optional<std::int64_t> total, CompletedJobs& completed);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  /// Throws SystemError if it cannot write.
  void append(const JobRecord& record);
  /// Makes what was written survive a power cut.
  void sync();
  /// Lists the running jobs beside the journal, for --status. A failure to do so is no loss.
  void note_running(const std::vector<const JobRecord*>& jobs) const;

  [[nodiscard]] bool is_new() const { return is_new_; }
  [[nodiscard]] std::int64_t damaged_lines() const { return damaged_lines_; }

 private:
  void lock(bool wait);
  void check_others(const std::string& journal, const Words& files, QueuePart part,
                    bool resume) const;
  void write_line(const std::string& line);

  std::string path_;
  Fd file_;
  std::int64_t damaged_lines_ = 0;
  /// The file may end in the middle of a line.
  bool torn_ = false;
  bool is_new_ = true;
};

}  // namespace rankbind
