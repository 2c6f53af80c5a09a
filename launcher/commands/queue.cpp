#include "queue/queue.hpp"

#include "base/choices.hpp"
#include "base/values.hpp"
#include "commands/commands.hpp"
#include "queue/job_command.hpp"
#include "scheduler/device_chooser.hpp"

namespace rankbind {
namespace {

constexpr const char* queue_summary =
    "Run independent jobs, each bound like a rank, and keep every GPU busy until they are done.\n"
    "FILE has a shell command on each line; '-' reads them from stdin as they come.";

void add_job_options(CommandLine& line, QueueOptions& options) {
  line.section("Jobs");
  line.option("--template", "COMMAND", "lines are values for its {}; it also takes {gpu} and {#}",
              [&](const auto& text) { options.command_template = complete_template(text); });
  line.option("--gpus-per-job", "K", "default: 1, or 0 if there is no GPU",
              [&](const auto& text) { options.placer.gpus_per_job = parse_count(text, 0); });
  line.option("--jobs-per-gpu", "K", "jobs that share one GPU, or without GPUs one core",
              [&](const auto& text) { options.placer.jobs_per_gpu = parse_count(text); });
  line.option("--gpu-memory", "SIZE", "start a job only where this much is free (8G, 512M)",
              [&](const auto& text) { options.placer.gpu_memory = parse_size(text); });
  line.option("--strategy", "MODE", join(choices(Strategy{}), "|"),
              [&](const auto& word) { options.placer.strategy = parse_choice<Strategy>(word); });
  line.option("--retries", "N", "run a failed job up to N more times",
              [&](const auto& text) { options.retries = parse_count(text, 0); });
  line.option("--timeout", "TIME", "fail a job that runs longer (30, 10m, 2h)",
              [&](const auto& text) { options.timeout = parse_time_limit(text); });
  line.option("--grace", "TIME", "from SIGTERM to SIGKILL; default: 5 s",
              [&](const auto& text) { options.grace = parse_duration(text); });
  line.flag("--halt", "start no more jobs once one has failed", options.halt);

  line.section("Records");
  line.option("--journal", "PATH", "default: FILE.journal",
              [&](const auto& path) { options.journal = path; });
  line.flag("--no-journal", "keep no journal", options.use_journal, false);
  line.flag("--resume", "run only the jobs that the journal does not show as succeeded",
            options.resume);
  line.option("--log-dir", "DIR", "for each job's output; default: FILE.logs",
              [&](const auto& path) { options.log_directory = path; });
}

}  // namespace

int queue_command(std::span<const std::string> words) {
  QueueOptions options;
  CommandLine line("rankbind queue", "[options] FILE", queue_summary);
  add_job_options(line, options);
  options.placement.add_options(line, Placement::For::jobs);

  const Words rest = line.parse(words);
  if (rest.empty()) reject("no job file; see 'rankbind queue --help'");
  options.file = rest.front();
  line.parse_options(std::span(rest).subspan(1));
  if (!options.use_journal && (options.resume || !options.journal.empty())) {
    reject("--no-journal contradicts {}", options.resume ? "--resume" : "--journal");
  }
  for (const auto& option : line.given()) options.placer.cores_given |= option.name == "--cores";
  return run_queue(std::move(options));
}

}  // namespace rankbind
