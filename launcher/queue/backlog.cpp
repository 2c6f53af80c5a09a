#include "queue/backlog.hpp"

namespace rankbind {

Backlog::Backlog(JobLines& lines, std::optional<std::string> command_template, Ledger* ledger,
                 std::function<void()> on_skip)
    : lines_(lines),
      template_(std::move(command_template)),
      ledger_(ledger),
      on_skip_(std::move(on_skip)) {}

bool Backlog::has_job() {
  while (waiting_.empty()) {
    auto line = lines_.next();
    if (!line) return false;
    QueuedJob job{{template_, std::move(*line)}, {++jobs_read_}};
    JobRecord& record = job.record;
    record.command = job.command.text();
    if (ledger_ != nullptr) {
      record.occurrence = ledger_->count(record.command);
      if (ledger_->succeeded(record.command, record.occurrence)) {
        on_skip_();
        continue;
      }
      record.number = ledger_->assign_number(record.number, lines_.total().value_or(0));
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
