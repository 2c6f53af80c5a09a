#include "process/running_jobs.hpp"

#include "base/lists.hpp"
#include "os/processes.hpp"
#include "process/inspect.hpp"

namespace rankbind {
namespace {

/// Adds the stages that a rankbind has noted, and with them the ranks that have ended.
void add_stages(RunningJob& job, pid_t launcher, int first_rank) {
  for (int rank = first_rank; const MpiStage stage : StageBoard::read_from(launcher)) {
    const auto found = std::ranges::find(job.ranks, rank, &RankActivity::rank);
    (found != job.ranks.end() ? *found : job.ranks.emplace_back(RankActivity{rank})).stage = stage;
    ++rank;
  }
}

}  // namespace

std::map<pid_t, RunningJob> find_running_jobs(std::optional<pid_t> above) {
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

}  // namespace rankbind
