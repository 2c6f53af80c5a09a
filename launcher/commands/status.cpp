#include "base/counts.hpp"
#include "base/messages.hpp"
#include "commands/commands.hpp"
#include "commands/shared_options.hpp"
#include "os/processes.hpp"
#include "process/inspect.hpp"
#include "render/activity_text.hpp"

namespace rankbind {
namespace {

struct RunningJob {
  std::string launcher;
  std::string program;
  std::vector<RankActivity> ranks;
};

/// Adds the stages that a rankbind has noted, and with them the ranks that have ended.
void add_stages(RunningJob& job, pid_t launcher, int first_rank) {
  for (int rank = first_rank; const MpiStage stage : StageBoard::read_from(launcher)) {
    const auto found = std::ranges::find(job.ranks, rank, &RankActivity::rank);
    (found != job.ranks.end() ? *found : job.ranks.emplace_back(RankActivity{rank})).stage = stage;
    ++rank;
  }
}

/// By the process id of their launcher. With `above`, only ranks below that process.
std::map<pid_t, RunningJob> find_jobs(std::optional<pid_t> above) {
  const auto family = above ? family_of(all_processes(), *above) : std::vector<pid_t>();
  std::map<pid_t, RunningJob> jobs;
  std::map<pid_t, int> first_ranks;
  for (const Observation& process : inspect_all().processes) {
    const auto& member = process.member;
    if (!member || (above && !contains(family, process.inspected->pid))) continue;
    const pid_t launcher = member->launcher_process ? member->launcher_process->pid : 0;
    RunningJob& job = jobs[launcher];
    job.launcher = member->launcher.name;
    job.program = process.inspected->name;
    job.ranks.push_back({member->rank, process.inspected->pid});
    first_ranks[launcher] = member->rank - member->local_rank;
  }
  for (auto& [launcher, job] : jobs) {
    add_stages(job, launcher, first_ranks[launcher]);
    std::ranges::sort(job.ranks, {}, &RankActivity::rank);
    sample_activity(job.ranks);
  }
  return jobs;
}

}  // namespace

int status_command(std::span<const std::string> words) {
  bool json = false;
  std::optional<pid_t> pid;
  CommandLine line("rankbind status", "[options] [PID]",
                   "Say what each rank on this node is doing, or each rank below process PID.");
  line.add("Options", {{"--json", "", "print one line of JSON", set_to(json, true)}});
  line.parse(words,
             [&](const std::string& word) { return !std::exchange(pid, parse_count(word)); });
  if (pid && !process_status(*pid)) reject("there is no process {}", *pid);

  const auto jobs = find_jobs(pid);
  if (jobs.empty()) {
    throw Failure(exit_status::check_failed, "no process that we may read is a rank of a job");
  }
  Json document{{"schema", json_schema}, {"host", host_name()}, {"jobs", Json::array()}};
  std::string text;
  for (const auto& [launcher, job] : jobs) {
    document["jobs"].push_back({{"launcher_pid", launcher},
                                {"program", job.program},
                                {"ranks", activity_json(job.ranks)}});
    text += fmt::format("{} under {} (pid {}) on {}:\n", printable(job.program), job.launcher,
                        launcher, host_name());
    for (const auto& row : activity_lines(job.ranks)) text += fmt::format("  {}\n", printable(row));
  }
  print(json ? to_text(document) + '\n' : text);
  return 0;
}

}  // namespace rankbind
