#pragma once

#include <deque>

#include "queue/job_command.hpp"
#include "queue/journal.hpp"

namespace rankbind {

struct QueuedJob {
  JobCommand command;
  JobRecord record;
};

/// The jobs that are still to run. It reads only one ahead, so a long file costs no memory.
class Backlog {
 public:
  /// `completed` is null without a journal. `on_skip` hears of each job that succeeded before.
  Backlog(JobSource& source, std::optional<std::string> command_template, QueuePart part,
          CompletedJobs* completed, std::function<void()> on_skip);

  /// False at the end, or if a stream has no whole line yet. Throws InputError for a bad line.
  bool has_job();
  /// For these two, `has_job` must have said yes.
  [[nodiscard]] const QueuedJob& front() const { return waiting_.front(); }
  QueuedJob take();
  /// It will be the next.
  void put_back(QueuedJob job) { waiting_.push_front(std::move(job)); }

  [[nodiscard]] bool exhausted() const { return waiting_.empty() && source_.finished(); }

 private:
  JobSource& source_;
  std::optional<std::string> template_;
  QueuePart part_;
  CompletedJobs* completed_;
  std::function<void()> on_skip_;
  std::deque<QueuedJob> waiting_;
  std::int64_t jobs_read_ = 0;
};

}  // namespace rankbind
