#include "queue/backlog.hpp"

namespace rankbind {

Backlog::Backlog(JobSource& source, std::optional<std::string> command_template, QueuePart part,
                 CompletedJobs* completed, std::function<void()> on_skip)
    : source_(source),
      template_(std::move(command_template)),
      part_(part),
      completed_(completed),
      on_skip_(std::move(on_skip)) {}

bool Backlog::has_job() {
  while (waiting_.empty()) {
    auto spec = source_.next();
    if (!spec) return false;
    QueuedJob job{{template_, std::move(*spec)}, {++jobs_read_}};
    JobRecord& record = job.record;
    record.command = job.command.text();
    if (completed_ != nullptr) record.occurrence = completed_->count(record.command);
    if (!part_.has_job(record.number)) continue;
    if (completed_ != nullptr) {
      if (completed_->succeeded(record.command, record.occurrence)) {
        on_skip_();
        continue;
      }
      record.number = completed_->assign_number(record.number, source_.total().value_or(0), part_);
    }
    record.parameters = job.command.spec().parameters;
    if (const auto& value = job.command.spec().line) record.parameters = {{"value", *value}};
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
