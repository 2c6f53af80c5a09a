#include "queue/attempt.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/errors.hpp"
#include "base/messages.hpp"
#include "plan/cray_nics.hpp"
#include "plan/rank_environment.hpp"
#include "process/apply.hpp"
#include "render/plan_text.hpp"

namespace rankbind {

Attempt::Attempt(EventLoop& loop, Supervisor& supervisor, const QueueOptions& options,
                 QueuedJob what, JobPlacement where)
    : job(std::move(what)),
      place(std::move(where)),
      supervisor_(supervisor),
      options_(options),
      timer_(loop),
      leftovers_(loop) {
  JobRecord& record = job.record;
  record.start = std::chrono::system_clock::now();
  record.gpus.clear();
  for (const auto& gpu : place.plan->gpus) record.gpus.push_back(gpu.id);
  // The hash keeps two jobs' logs apart when lines move between runs.
  record.log = fmt::format("{}/{}-{:08x}.log", options.log_directory, record.number,
                           static_cast<std::uint32_t>(std::hash<std::string>()(record.command)));
}

void Attempt::start(const Environment& inherited, const EndHandler& on_end) {
  const RankPlan& plan = *place.plan;
  const Fd log(open(job.record.log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!log) throw_errno("cannot write {}", quote(job.record.log));
  Child child{.environment = environment_of(plan, inherited),
              .descriptors = {{supervisor_.no_input(), STDIN_FILENO},
                              {log.get(), STDOUT_FILENO},
                              {log.get(), STDERR_FILENO}}};
  // A job may start any number of ranks, and Cray MPICH aborts one that its map lacks.
  for (const char* name : {cray_policy_variable, cray_map_variable}) {
    if (plan.env.contains(name)) child.environment.erase(name);
  }
  job.command.fill(child, gpu_ids(plan), job.record.number);

  const SavedBinding ours;
  bind_thread(plan);
  pid_ = supervisor_.start(std::move(child), false,
                           [this, on_end](WaitResult ended) { on_exit(ended, on_end); });
  if (options_.timeout) timer_.start(*options_.timeout, [this] { time_out(); });
}

std::vector<Descendant> Attempt::processes() const {
  return find_marked_descendants(pid_, fmt::format("{}={}", job_variable, job.record.number));
}

void Attempt::signal(int number) const {
  killpg(pid_, number);
  for (const Descendant& process : processes()) {
    if (process.group != pid_) kill(process.pid, number);
  }
}

void Attempt::time_out() {
  timed_out_ = true;
  signal(SIGTERM);
  timer_.start(options_.grace, [this] { signal(SIGKILL); });
}

void Attempt::on_exit(WaitResult ended, const EndHandler& on_end) {
  timer_.stop();
  const int status = timed_out_ ? exit_status::timed_out : ended.status();
  const std::string failure = timed_out_    ? "timed out"
                              : stopped_    ? "was stopped"
                              : status != 0 ? ended.describe()
                                            : "";
  // We are a subreaper, so any process that the job left running is now a child of ours.
  if (count_children() == supervisor_.children()) return on_end({status, failure});
  const auto finish = [this, on_end, status, failure](bool any_left) {
    // What it left behind must not keep the GPU from the next job.
    if (any_left) signal(SIGKILL);
    on_end({status, failure, any_left});
  };
  const auto grace = timed_out_ ? std::chrono::milliseconds(0) : options_.grace;
  leftovers_.start([this] { return processes(); }, grace, finish);
}

}  // namespace rankbind
