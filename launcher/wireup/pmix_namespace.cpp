#include "wireup/pmix_namespace.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/messages.hpp"
#include "base/text.hpp"

namespace rankbind {
namespace {

/// The ranks of one program, which PMIx calls an application.
struct Application {
  int number = 0;
  int first_rank = 0;
  int size = 0;
};

Application application(std::span<const int> programs, int number) {
  const auto [first, end] = std::equal_range(programs.begin(), programs.end(), number);
  return {number, static_cast<int>(first - programs.begin()), static_cast<int>(end - first)};
}

pmix_data_array_t describe_application(const Application& app) {
  PmixInfo info;
  info.add(PMIX_APPNUM, PMIX_UINT32, static_cast<std::uint32_t>(app.number));
  info.add(PMIX_APP_SIZE, PMIX_UINT32, static_cast<std::uint32_t>(app.size));
  info.add(PMIX_APPLDR, PMIX_PROC_RANK, static_cast<pmix_rank_t>(app.first_rank));
  return info.array();
}

pmix_data_array_t describe_rank(const RankPlan& plan, int rank, const Application& app) {
  PmixInfo info;
  for (const char* key : {PMIX_RANK, PMIX_GLOBAL_RANK}) {
    info.add(key, PMIX_PROC_RANK, static_cast<pmix_rank_t>(rank));
  }
  info.add(PMIX_APP_RANK, PMIX_PROC_RANK, static_cast<pmix_rank_t>(rank - app.first_rank));
  for (const char* key : {PMIX_LOCAL_RANK, PMIX_NODE_RANK}) {
    info.add(key, PMIX_UINT16, static_cast<std::uint16_t>(rank));
  }
  info.add(PMIX_APPNUM, PMIX_UINT32, static_cast<std::uint32_t>(app.number));
  info.add(PMIX_NODEID, PMIX_UINT32, std::uint32_t{0});
  info.add(PMIX_HOSTNAME, host_name());
  if (!plan.cpus.empty()) {
    const auto& pmix = PmixLibrary::get();
    const std::string cpu_list = "hwloc:" + plan.cpus.str();
    pmix_cpuset_t cpus{};
    pmix.check(pmix.PMIx_Parse_cpuset_string(cpu_list.c_str(), &cpus), "PMIx_Parse_cpuset_string");
    char* locality = nullptr;
    pmix.check(pmix.PMIx_server_generate_locality_string(&cpus, &locality), "PMIx's locality");
    info.add(PMIX_LOCALITY_STRING, take_string(locality));
    info.add(PMIX_CPUSET, cpu_list);
  }
  return info.array();
}

}  // namespace

pmix_proc_t process_named(const std::string& job_name, int rank) {
  pmix_proc_t process{};
  job_name.copy(process.nspace, PMIX_MAX_NSLEN);
  process.rank = rank;
  return process;
}

void register_namespace(const std::string& name, std::span<const RankPlan> ranks,
                        std::span<const int> programs, const std::string& scratch) {
  const auto& pmix = PmixLibrary::get();
  Words numbers;
  numbers.reserve(ranks.size());
  for (int rank = 0; rank < length(ranks); ++rank) numbers.push_back(std::to_string(rank));

  PmixInfo info;
  for (const char* key :
       {PMIX_UNIV_SIZE, PMIX_JOB_SIZE, PMIX_LOCAL_SIZE, PMIX_NODE_SIZE, PMIX_MAX_PROCS}) {
    info.add(key, PMIX_UINT32, static_cast<std::uint32_t>(ranks.size()));
  }
  info.add(PMIX_NUM_NODES, PMIX_UINT32, std::uint32_t{1});
  info.add(PMIX_JOB_NUM_APPS, PMIX_UINT32, static_cast<std::uint32_t>(programs.back() + 1));
  for (int number = 0; number <= programs.back(); ++number) {
    info.add(PMIX_APP_INFO_ARRAY, PMIX_DATA_ARRAY,
             describe_application(application(programs, number)));
  }
  info.add(PMIX_JOBID, name);
  info.add(PMIX_LOCAL_PEERS, join(numbers));
  info.add(PMIX_LOCALLDR, PMIX_PROC_RANK, pmix_rank_t{0});

  const std::string directory = scratch + "/job";
  if (mkdir(directory.c_str(), S_IRWXU) != 0) throw_errno("cannot make {}", directory);
  info.add(PMIX_TMPDIR, scratch);
  info.add(PMIX_NSDIR, directory);
  info.add(PMIX_TDIR_RMCLEAN, PMIX_BOOL, true);

  // These are not C strings: they may hold a NUL.
  char* map = nullptr;
  pmix.check(pmix.PMIx_generate_regex(host_name().c_str(), &map), "PMIx_generate_regex");
  info.add_pointer(PMIX_NODE_MAP, PMIX_REGEX, map);
  std::free(map);
  pmix.check(pmix.PMIx_generate_ppn(join(numbers).c_str(), &map), "PMIx_generate_ppn");
  info.add_pointer(PMIX_PROC_MAP, PMIX_REGEX, map);
  std::free(map);

  for (int rank = 0; rank < length(ranks); ++rank) {
    info.add(PMIX_PROC_INFO_ARRAY, PMIX_DATA_ARRAY,
             describe_rank(ranks[rank], rank, application(programs, programs[rank])));
  }
  const auto array = info.array();
  pmix.check(pmix.PMIx_server_register_nspace(process_named(name, 0).nspace, length(ranks),
                                              static_cast<pmix_info_t*>(array.array), array.size,
                                              nullptr, nullptr),
             "PMIx_server_register_nspace");
  for (int rank = 0; rank < length(ranks); ++rank) {
    const pmix_proc_t process = process_named(name, rank);
    pmix.check(
        pmix.PMIx_server_register_client(&process, geteuid(), getegid(), nullptr, nullptr, nullptr),
        "PMIx_server_register_client");
  }
}

}  // namespace rankbind
