#include "queue/backlog.hpp"

namespace rankbind {

Backlog::Backlog(JobLines& lines, std::optional<std::string> command_template,
                 CompletedJobs* completed, std::function<void()> on_skip)
    : lines_(lines),
      template_(std::move(command_template)),
      completed_(completed),
      on_skip_(std::move(on_skip)) {}

bool Backlog::has_job() {
  while (waiting_.empty()) {
    auto line = lines_.next();
    if (!line) return false;
    QueuedJob job{{template_, std::move(*line)}, {++jobs_read_}};
    JobRecord& record = job.record;
    record.command = job.command.text();
    if (completed_ != nullptr) {
      record.occurrence = completed_->count(record.command);
      if (completed_->succeeded(record.command, record.occurrence)) {
        on_skip_();
        continue;
      }
      record.number = completed_->assign_number(record.number, lines_.total().value_or(0));
    }
    waiting_.push_back(std::move(job));
  }
  return true;
}

QueuedJob Backlog::take() {
  QueuedJob job = std::move(waiting_.front());
  waiting_.pop_front();
  return job;
}

}  // namespace rankbind
