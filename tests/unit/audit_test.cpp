#include <gmock/gmock.h>

#include "base/text.hpp"
#include "check/main_processes.hpp"
#include "check/merge.hpp"
#include "process/numa_maps.hpp"

namespace rankbind {
namespace {

using testing::ElementsAre;
using testing::Pair;

TEST(NumaMaps, ReadsEveryFormOfPolicy) {
  for (const auto& [written, meant] : {std::pair{"default", "no policy"},
                                       {"local", "no policy"},
                                       {"prefer (many):2-3", "preferred 2-3"},
                                       {"bind=static:1,3", "strict 1,3"},
                                       {"interleave:0-1", "interleave 0-1"},
                                       {"weighted interleave:0-1", "another policy on 0-1"}}) {
    const auto text =
        "1000 bind:7 file=/a:b\n7f00 " + std::string(written) + " stack anon=1 N0=1\n";
    EXPECT_EQ(parse_numa_maps(text).policy.str(), meant);
  }
}

TEST(NumaMaps, CountsHugePagesAndLeavesFilesOut) {
  const NumaMaps maps = parse_numa_maps(
      "1000 default file=/lib/libc.so mapped=9 N0=9 kernelpagesize_kB=4\n"
      "2000 default anon=3 dirty=3 N0=1 N1=2 kernelpagesize_kB=64\n"
      "3000 default file=/anon_hugepage\\040(deleted) huge anon=1 N2=1 kernelpagesize_kB=2048\n");
  EXPECT_THAT(maps.bytes_on_node,
              ElementsAre(Pair(0, 64 << 10), Pair(1, 128 << 10), Pair(2, 2 << 20)));
}

/// A process with a GPU mask, which is no launcher's rank.
Observation masked(pid_t pid, pid_t parent, int threads,
                   std::optional<int> open_gpu = std::nullopt) {
  Observation process{.inspected = Inspection{pid, parent}};
  process.environment["CUDA_VISIBLE_DEVICES"] = "0,1";
  process.inspected->threads.resize(threads);
  process.inspected->computes = open_gpu.has_value();
  if (open_gpu) process.inspected->gpu_files = {*open_gpu};
  return process;
}

std::vector<pid_t> main_pids(std::vector<Observation> processes) {
  std::vector<pid_t> pids;
  for (const Observation& one : rank_main_processes(std::move(processes))) {
    pids.push_back(one.inspected->pid);
  }
  return pids;
}

TEST(MainProcesses, WorkersOfAForkServerBelongToTheirTrainer) {
  EXPECT_THAT(main_pids({masked(2, 1, 8, 0), masked(3, 2, 1), masked(4, 3, 2), masked(5, 3, 2)}),
              ElementsAre(2));
}

TEST(MainProcesses, ChildrenOnOtherGpusAreRanksOfTheirOwn) {
  EXPECT_THAT(main_pids({masked(2, 1, 8, 0), masked(3, 2, 8, 1)}), ElementsAre(2, 3));
}

TEST(MainProcesses, ProgramsThatOneScriptStartedStayApart) {
  EXPECT_THAT(main_pids({masked(2, 1, 1), masked(3, 2, 8, 0), masked(4, 2, 8, 0)}),
              ElementsAre(3, 4));
}

TEST(NumberList, TakesRanksBeyondAnIdSetAndSaysWhatItLeftOut) {
  EXPECT_EQ(number_list({99999, 3, 99998, 3, 1}), "1,3,99998-99999");
  EXPECT_EQ(number_list({1, 3, 5, 6}, 2), "1,3 and 2 more");
}

}  // namespace
}  // namespace rankbind
