#pragma once

#include <map>

#include "process/rank_activity.hpp"

namespace rankbind {

struct RunningJob {
  std::string launcher;
  std::string program;
  std::vector<RankActivity> ranks;
};

/// This node's ranks and what they do, by their launcher's process id. With `above`, only those
/// below that process.
std::map<pid_t, RunningJob> find_running_jobs(std::optional<pid_t> above);

}  // namespace rankbind
