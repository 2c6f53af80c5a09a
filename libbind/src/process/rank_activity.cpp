#include "process/rank_activity.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <thread>

#include "base/lists.hpp"
#include "os/elf_file.hpp"
#include "os/processes.hpp"

namespace rankbind {
namespace {

constexpr const char* board_name = "rankbind-stages";

double cpu_seconds_of(const std::vector<pid_t>& family) {
  long long ticks = 0;
  for (const pid_t pid : family) ticks += process_status(pid).value_or(ProcessStatus{}).cpu_ticks;
  return static_cast<double>(ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
}

/// The states of all their threads, one letter each.
std::string thread_states(const std::vector<pid_t>& family) {
  std::string states;
  for (const pid_t pid : family) {
    for (const pid_t thread : list_numbers(fmt::format("/proc/{}/task", pid))) {
      const std::string stat = kernel_text(fmt::format("/proc/{}/task/{}/stat", pid, thread));
      states += trim(stat.substr(stat.rfind(')') + 1, 2));
    }
  }
  return states;
}

/// Open MPI's ranks wait for each other in MPI_Init and MPI_Finalize without telling the launcher.
/// But its library exports a variable that says so.
std::optional<MpiStage> open_mpi_stage(pid_t pid) {
  const std::string maps = process_file(pid, "maps");
  for (const auto line : split(maps, '\n')) {
    if (line.find("/libmpi.so") == line.npos) continue;
    const auto base = parse_integer<std::uintptr_t>(line.substr(0, line.find('-')), 16);
    const auto offset = ElfFile(std::string(line.substr(line.find('/')))).symbol("ompi_mpi_state");
    if (!base || !offset) return std::nullopt;

    std::int32_t state = 0;
    const iovec ours{&state, sizeof state};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is another process's address.
    const iovec theirs{reinterpret_cast<void*>(*base + *offset), sizeof state};
    if (process_vm_readv(pid, &ours, 1, &theirs, 1, 0) != sizeof state) return std::nullopt;
    using enum MpiStage;
    constexpr std::array stages{before_init, in_init, running, in_finalize, in_finalize, finalized};
    return state >= 0 && state < length(stages) ? std::optional(stages[state]) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace

StageBoard::StageBoard(int ranks) : file_(memfd_create(board_name, MFD_CLOEXEC)) {
  write_all(file_.get(), std::string(ranks, static_cast<char>(MpiStage::before_init)));
}

void StageBoard::set(int local_rank, MpiStage stage) const {
  // Without a board, a report only says less.
  std::ignore = pwrite(file_.get(), &stage, 1, local_rank);
}

std::vector<MpiStage> StageBoard::read_from(pid_t launcher) {
  std::vector<MpiStage> stages;
  for (const int number : list_numbers(fmt::format("/proc/{}/fd", launcher))) {
    const auto link = fmt::format("/proc/{}/fd/{}", launcher, number);
    std::error_code gone;
    if (std::filesystem::read_symlink(link, gone) !=
        fmt::format("/memfd:{} (deleted)", board_name)) {
      continue;
    }
    for (const char stage : kernel_text(link)) {
      stages.push_back(std::clamp(MpiStage{stage}, MpiStage::unknown, MpiStage::finalized));
    }
  }
  return stages;
}

void sample_activity(std::span<RankActivity> ranks) {
  using namespace std::chrono_literals;
  constexpr int samples = 5;
  struct Watch {
    std::vector<pid_t> family;
    double seconds_before = 0;
    int times_runnable = 0;
    std::string states;
  };
  const Processes all = all_processes();
  const auto start = std::chrono::steady_clock::now();
  std::vector<Watch> watches;
  for (const RankActivity& rank : ranks) {
    Watch& watch = watches.emplace_back();
    if (all.contains(rank.pid)) watch.family = family_of(all, rank.pid);
    watch.seconds_before = cpu_seconds_of(watch.family);
  }
  for (int sample = 0; sample < samples; ++sample) {
    std::this_thread::sleep_for(50ms);
    for (Watch& watch : watches) {
      watch.states = thread_states(watch.family);
      watch.times_runnable += contains(watch.states, 'R') ? 1 : 0;
    }
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  for (auto watch = watches.begin(); RankActivity & rank : ranks) {
    const auto& [family, seconds_before, times_runnable, states] = *watch++;
    if (states.find_first_not_of('Z') == std::string::npos) continue;
    rank.cpu_seconds = cpu_seconds_of(family);
    rank.cpu_percent =
        std::max(static_cast<int>(100 * (rank.cpu_seconds - seconds_before) / elapsed.count()), 0);
    using enum RankActivity::State;
    rank.state = times_runnable >= samples - 1 || rank.cpu_percent >= 50 ? running
                 : contains(states, 'D')                                 ? waiting_for_disk
                 : states.find_first_of("Tt") != std::string::npos       ? stopped
                                                                         : blocked;
    // A wrapper script only waits for the process that it started last.
    if (rank.state == blocked) rank.waits_in = process_file(family.back(), "wchan");
    if (rank.waits_in == "0") rank.waits_in.clear();
    for (const pid_t pid : family) rank.stage = open_mpi_stage(pid).value_or(rank.stage);
  }
}

}  // namespace rankbind
