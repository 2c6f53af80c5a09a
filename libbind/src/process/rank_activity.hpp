#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "os/files.hpp"

// What the ranks of a running job are doing.
namespace rankbind {

enum class MpiStage : char {
  unknown,
  before_init,
  in_init,
  running,
  at_barrier,
  in_finalize,
  finalized
};

/// Where a launcher notes its ranks' stages, for another process to read.
class StageBoard {
 public:
  explicit StageBoard(int ranks);
  void set(int local_rank, MpiStage stage) const;

  /// By local rank. Empty if that process has no board, or we may not read it.
  static std::vector<MpiStage> read_from(pid_t launcher);

 private:
  Fd file_;
};

struct RankActivity {
  int rank = 0;
  /// 0 for one that has ended.
  pid_t pid = 0;
  MpiStage stage = MpiStage::unknown;

  enum class State { running, blocked, waiting_for_disk, stopped, ended };
  State state = State::ended;
  /// The kernel function in which a blocked rank waits, if the kernel tells.
  std::string waits_in;
  /// Of the process and its descendants: now, where 100 is one CPU, and since they started.
  int cpu_percent = 0;
  double cpu_seconds = 0;
};

/// Watches the ranks for a quarter of a second, and fills in what they do.
void sample_activity(std::span<RankActivity> ranks);

}  // namespace rankbind
