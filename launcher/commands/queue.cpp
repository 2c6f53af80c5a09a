#include "queue/queue.hpp"

#include "base/choices.hpp"
#include "base/values.hpp"
#include "commands/apply_settings.hpp"
#include "commands/commands.hpp"
#include "commands/shared_options.hpp"
#include "queue/job_command.hpp"
#include "scheduler/device_chooser.hpp"

namespace rankbind {
namespace {

constexpr const char* queue_summary =
    "Run independent jobs, each bound like a rank, and keep every GPU busy until they are done.\n"
    "FILE has a shell command on each line; '-' reads them from stdin as they come.";

Options job_options(QueueOptions& options) {
  JobPlacerOptions& placer = options.placer;
  return {{"--template", "COMMAND", "lines are values for its {}; it also takes {gpu} and {#}",
           store(options.command_template, complete_template)},
          {"--gpus-per-job", "K", "default: 1, or 0 if there is no GPU",
           store(placer.gpus_per_job, parse_count_or_zero)},
          {"--jobs-per-gpu", "K", "jobs that share one GPU, or without GPUs one core",
           store(placer.jobs_per_gpu, parse_count)},
          {"--gpu-memory", "SIZE", "start a job only where this much is free (8G, 512M)",
           store(placer.gpu_memory, parse_size)},
          {"--strategy", "MODE", join(choices(Strategy{}), "|"),
           store(placer.strategy, parse_choice<Strategy>)},
          {"--retries", "N", "run a failed job up to N more times",
           store(options.retries, parse_count_or_zero)},
          {"--timeout", "TIME", "fail a job that runs longer (30, 10m, 2h)",
           store(options.timeout, parse_time_limit)},
          grace_option(options.grace),
          {"--halt", "", "start no more jobs once one has failed", set_to(options.halt, true)}};
}

Options record_options(QueueOptions& options) {
  return {{"--journal", "PATH", "default: FILE.journal", store(options.journal)},
          {"--no-journal", "", "keep no journal", set_to(options.use_journal, false)},
          {"--resume", "", "run only the jobs that the journal does not show as succeeded",
           set_to(options.resume, true)},
          {"--log-dir", "DIR", "for each job's output; default: FILE.logs",
           store(options.log_directory)}};
}

}  // namespace

int queue_command(std::span<const std::string> words) {
  QueueOptions options{Placement::from_environment()};
  CommandLine line("rankbind queue", "[options] FILE", queue_summary);
  line.add("Jobs", job_options(options));
  line.add("Records", record_options(options));
  line.add("Placement", placement_options(options.placement, Placed::jobs));
  add_settings_options(line);
  int files = 0;
  line.parse(words, [&](const std::string& path) {
    options.file = path;
    return ++files == 1;
  });
  apply_settings(line, options.placement);
  if (files == 0) reject("no job file; see 'rankbind queue --help'");
  if (!options.use_journal && (options.resume || !options.journal.empty())) {
    reject("--no-journal contradicts {}", options.resume ? "--resume" : "--journal");
  }
  const Environment& environment = options.placement.request.environment;
  if (environment.contains("SLURM_JOB_NUM_NODES") && !environment.contains("SLURMD_NODENAME")) {
    options.placement.enforce(
        {"this shell is outside its Slurm allocation, so the jobs will use this host's "
         "GPUs; use 'srun -n 1 rankbind queue ...'"},
        {}, false);
  }
  options.placer.cores_given = line.has("--cores");
  return run_queue(std::move(options));
}

}  // namespace rankbind
