#include "queue/queue.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <deque>
#include <list>

#include "binding/apply.hpp"
#include "cli/messages.hpp"
#include "cli/plan_text.hpp"
#include "job/launchers.hpp"
#include "plan/rank_environment.hpp"
#include "queue/job_command.hpp"
#include "queue/job_lines.hpp"
#include "queue/progress.hpp"
#include "supervise/stragglers.hpp"
#include "supervise/supervisor.hpp"
#include "support/errors.hpp"
#include "support/lists.hpp"
#include "support/text.hpp"
#include "wireup/tripwires.hpp"

namespace rankbind {
namespace {

using namespace std::chrono_literals;

/// Decides what each event means for a queue.
class QueueRun {
 public:
  QueueRun(const QueueOptions& options, JobLines& lines, Guard guard)
      : options_(options),
        lines_(lines),
        seating_(options.placement.discover().topology, options.placement.request, options.seating),
        supervisor_(loop_, std::move(guard), [this](RelayedSignal signal) { on_signal(signal); }),
        progress_(seating_, lines.total()),
        environment_(options.placement.environment_for_programs()) {
    check_seats();
    open_records();
    forget_outer_servers(environment_);
    environment_[std::string(launcher_pid_variable)] = std::to_string(getpid());
  }

  int run() {
    if (progress_.on_terminal()) redraw();
    for (;;) {
      guarded([this] { start_jobs(); });
      if (running_.empty() && (draining() || (waiting_.empty() && lines_.finished()))) break;
      loop_.turn();
    }
    supervisor_.end_all({SIGTERM}, options_.grace);
    while (!supervisor_.empty()) loop_.turn();
    redraw_.stop();
    if (journal_) guarded([this] { journal_->sync(); });
    if (supervisor_.abandoned()) return exit_status::of_signal(SIGKILL);
    progress_.close(waiting_.empty() && lines_.finished() && !stopping_);
    return status_.value_or(progress_.any_failed() ? exit_status::check_failed : 0);
  }

 private:
  struct Job {
    JobCommand command;
    JobRecord record;
  };
  struct Running {
    Running(EventLoop& loop, Job what, Place where)
        : job(std::move(what)), place(std::move(where)), timer(loop), stragglers(loop) {}

    [[nodiscard]] std::vector<Descendant> processes() const {
      return find_marked_descendants(pid, fmt::format("{}={}", job_variable, job.record.number));
    }
    void signal(int number) const {
      killpg(pid, number);
      for (const Descendant& process : processes()) {
        if (process.group != pid) kill(process.pid, number);
      }
    }

    Job job;
    Place place;
    Clock::time_point start = Clock::now();
    pid_t pid = 0;
    bool timed_out = false;
    Timer timer;
    StragglerWatch stragglers;
  };
  using Handle = std::list<Running>::iterator;

  void check_seats() {
    const auto plans = seating_.all_plans();
    Words warnings;
    const Topology& topology = seating_.topology();
    const auto fault = visible_gpus(topology, options_.placement.request.environment).fault;
    if (!fault.empty()) warnings.push_back(fault);
    for (const RankPlan& plan : plans) {
      for (const auto& warning : plan.warnings) append_unique(warnings, "a job " + warning);
    }
    options_.placement.enforce(warnings, plans, true);
  }

  void open_records() {
    if (options_.use_journal) journal_.emplace(options_.journal, options_.resume, ledger_);
    if (options_.resume && journal_->is_new()) {
      warn({fmt::format("there was no journal {} to resume from, so every job runs",
                        quote(options_.journal))});
    }
    if (journal_ && journal_->damaged_lines() > 0) {
      warn({fmt::format("the journal has {}, so a job that ended then runs again",
                        count_of(journal_->damaged_lines(), "torn or damaged line"))});
    }
    std::error_code error;
    std::filesystem::create_directories(options_.log_directory, error);
    if (error)
      reject("cannot make directory {}: {}", quote(options_.log_directory), error.message());
  }

  /// A failure of ours stops new jobs. Those that are running have cost too much to throw away.
  template <typename Step>
  void guarded(Step step) {
    try {
      step();
    } catch (const Error& error) {
      if (!std::exchange(broken_, true)) progress_.say(error.what());
      status_ = status_for(error);
    }
  }

  [[nodiscard]] bool draining() const { return status_ || supervisor_.abandoned(); }

  /// Reads ahead by one job only, so that memory does not grow with the file.
  bool have_job() {
    loop_.forget(lines_.descriptor());
    while (waiting_.empty()) {
      auto line = lines_.next();
      if (!line) {
        if (!lines_.finished()) loop_.on_readable(lines_.descriptor(), [] {});
        return false;
      }
      Job job{{options_.command_template, std::move(*line)}, {++jobs_read_}};
      JobRecord& record = job.record;
      record.command = job.command.text();
      if (journal_) record.occurrence = ledger_.count(record.command);
      if (ledger_.succeeded(record.command, record.occurrence)) {
        progress_.skipped();
      } else {
        record.number = ledger_.assign_number(record.number, lines_.total().value_or(0));
        waiting_.push_back(std::move(job));
      }
    }
    return true;
  }

  void start_jobs() {
    while (!draining() && have_job()) {
      auto place = seating_.take();
      for (const auto& item : seating_.news()) progress_.say(item);
      if (!place) {
        if (seating_.blocked_by_others()) wait_for_others();
        return;
      }
      const auto job =
          running_.emplace(running_.end(), loop_, std::move(waiting_.front()), std::move(*place));
      waiting_.pop_front();
      start(job);
    }
    if (draining()) loop_.forget(lines_.descriptor());
    seating_.leave_line();
  }

  // Nothing tells us when a lease ends or memory is freed.
  void wait_for_others() {
    poll_.start(25ms, [] {});
    if (running_.empty() && !std::exchange(said_waiting_, true)) {
      progress_.say("waiting for a GPU to be free (see 'rankbind gpus')");
    }
  }

  void start(Handle running) {
    JobRecord& record = running->job.record;
    record.start = std::chrono::system_clock::now();
    record.gpus.clear();
    for (const auto& gpu : running->place.plan->gpus) record.gpus.push_back(gpu.id);
    // The hash keeps two jobs' logs apart when lines move between runs.
    record.log = fmt::format("{}/{}-{:08x}.log", options_.log_directory, record.number,
                             static_cast<std::uint32_t>(std::hash<std::string>()(record.command)));
    try {
      spawn_job(running);
    } catch (const Error& error) {
      const int status = status_for(error);
      if (status == exit_status::not_found || status == exit_status::not_executable) {
        record_end(*running, status, error.what());
        return retire(running);
      }
      waiting_.push_front(std::move(running->job));
      retire(running);
      throw;
    }
    if (!options_.timeout) return;
    running->timer.start(*options_.timeout, [this, running] {
      running->timed_out = true;
      running->signal(SIGTERM);
      running->timer.start(options_.grace, [running] { running->signal(SIGKILL); });
    });
  }

  void spawn_job(Handle running) {
    const RankPlan& plan = *running->place.plan;
    const JobRecord& record = running->job.record;
    const Fd log(open(record.log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    if (!log) throw_errno("cannot write {}", quote(record.log));
    Child child{.environment = environment_of(plan, environment_),
                .descriptors = {{no_input_.get(), STDIN_FILENO},
                                {log.get(), STDOUT_FILENO},
                                {log.get(), STDERR_FILENO}}};
    running->job.command.fill(child, gpu_ids(plan), record.number);

    const SavedBinding ours;
    bind_thread(plan);
    running->pid = supervisor_.start(std::move(child), false,
                                     [this, running](Ending ending) { on_exit(running, ending); });
  }

  void on_exit(Handle running, Ending ending) {
    running->timer.stop();
    // A job that we told to stop has not done its work, whatever status it chooses.
    const std::string failure = running->timed_out     ? "timed out"
                                : stopping_            ? "was stopped"
                                : ending.status() != 0 ? ending.describe()
                                                       : "";
    const int status = running->timed_out ? exit_status::timed_out : ending.status();
    const auto finish = [this, running, status, failure](bool any_left) {
      // What it left behind must not keep the GPU from the next job.
      if (any_left) running->signal(SIGKILL);
      if (any_left && failure.empty()) {
        progress_.say(fmt::format("job {} left processes running, which were killed",
                                  running->job.record.number));
      }
      record_end(*running, status, failure);
      retire(running);
    };
    // Whatever it left has become our child.
    if (count_children() == supervisor_.children()) return finish(false);
    const auto grace = running->timed_out ? 0ms : options_.grace;
    running->stragglers.start([running] { return running->processes(); }, grace, finish);
  }

  void record_end(Running& running, int status, const std::string& failure) {
    JobRecord& record = running.job.record;
    record.end = std::chrono::system_clock::now();
    record.status = status;
    record.failure = failure;
    if (journal_) {
      guarded([&] { journal_->append(record); });
      if (!sync_.running()) sync_.start(1s, [this] { guarded([this] { journal_->sync(); }); });
    }
    if (stopping_ || supervisor_.abandoned()) return;

    const bool again = !failure.empty() && record.attempt <= options_.retries && !draining();
    if (!failure.empty()) {
      progress_.say(fmt::format("job {} {}{}; see {}", record.number, failure,
                                again ? ", and will be tried again" : "", record.log));
    }
    if (again) {
      ++record.attempt;
      return waiting_.push_front(std::move(running.job));
    }
    progress_.finished(record, Clock::now() - running.start);
    if (!failure.empty() && options_.halt && !status_) status_ = exit_status::check_failed;
  }

  void retire(Handle running) {
    seating_.give_back(running->place, Clock::now() - running->start);
    running_.erase(running);
  }

  void on_signal(RelayedSignal signal) {
    if (signal.number == SIGUSR1 || signal.number == SIGUSR2)
      return supervisor_.signal_children(signal.number);
    status_ = exit_status::of_signal(signal.number);
    if (signal.number == SIGINT && !std::exchange(interrupted_, true) && !stopping_) {
      return progress_.say(fmt::format("finishing {}; Ctrl-C again stops them",
                                       count_of(length(running_), "running job")));
    }
    if (std::exchange(stopping_, true) && signal.number == SIGINT) return supervisor_.kill_all();
    supervisor_.end_all({SIGTERM}, options_.grace);
  }

  void redraw() {
    std::vector<Progress::Running> jobs;
    jobs.reserve(running_.size());
    for (const Running& one : running_)
      jobs.push_back({&one.job.record, &one.place, Clock::now() - one.start});
    // In the background, the display would write over whatever the user is doing.
    if (supervisor_.in_foreground(STDERR_FILENO)) progress_.draw(jobs);
    redraw_.start(250ms, [this] { redraw(); });
  }

  const QueueOptions& options_;
  JobLines& lines_;
  Seating seating_;
  EventLoop loop_;
  Supervisor supervisor_;
  Progress progress_;
  Environment environment_;
  Ledger ledger_;
  std::optional<Journal> journal_;
  const Fd no_input_{open("/dev/null", O_RDONLY | O_CLOEXEC)};
  std::deque<Job> waiting_;
  std::list<Running> running_;
  Timer poll_{loop_};
  Timer sync_{loop_};
  Timer redraw_{loop_};
  std::int64_t jobs_read_ = 0;
  /// Once it is set, no more jobs start.
  std::optional<int> status_;
  bool interrupted_ = false;
  bool stopping_ = false;
  bool broken_ = false;
  bool said_waiting_ = false;
};

}  // namespace

int run_queue(QueueOptions options) {
  JobLines lines(options.file);
  const bool has_name = lines.total() && options.file != "-" &&
                        !options.file.starts_with("/dev/fd/") && options.file != "/dev/stdin";
  const std::string stem = has_name ? options.file : "rankbind-queue";
  if (options.journal.empty()) options.journal = stem + ".journal";
  if (options.log_directory.empty()) options.log_directory = stem + ".logs";
  options.placement.request.pool = kernel::affinity();
  options.placement.needs_sensors = true;
  return run_guarded(false,
                     [&](Guard guard) { return QueueRun(options, lines, std::move(guard)).run(); });
}

}  // namespace rankbind
