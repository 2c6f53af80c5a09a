#include "wireup/pmix_server.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <random>

#include "cli/messages.hpp"
#include "support/errors.hpp"
#include "support/lists.hpp"
#include "support/text.hpp"
#include "wireup/pmix_library.hpp"

namespace rankbind {
namespace {

// libpmix calls back on its own thread, with no context. The events cross to ours in a pipe, which
// has each before the rank gets its answer, and so before the rank can exit.
int event_pipe = -1;

pmix_status_t post(MpiEvent::Kind kind, const pmix_proc_t* process, int code = 0) {
  const MpiEvent event{kind, static_cast<int>(process->rank), code};
  write_all(event_pipe, {reinterpret_cast<const char*>(&event), sizeof event});
  return PMIX_OPERATION_SUCCEEDED;
}

pmix_server_module_t callbacks() {
  using Kind = MpiEvent::Kind;
  pmix_server_module_t module{};
  module.client_connected = [](const pmix_proc_t* process, auto...) {
    return post(Kind::init, process);
  };
  module.client_finalized = [](const pmix_proc_t* process, auto...) {
    return post(Kind::finalize, process);
  };
  // The rank is left waiting for its answer, and ends with the others.
  module.abort = [](const pmix_proc_t* process, void*, int code, auto...) {
    post(Kind::abort, process, code);
    return PMIX_SUCCESS;
  };
  // Every rank is here, so what the local ranks contributed is the whole result.
  module.fence_nb = [](const pmix_proc_t*, size_t, const pmix_info_t*, size_t, char* data,
                       size_t size, pmix_modex_cbfunc_t done, void* context) {
    done(PMIX_SUCCESS, data, size, context, std::free, data);
    return PMIX_SUCCESS;
  };
  // Open MPI registers files for clean-up here. They are all in the scratch directory.
  module.job_control = [](auto...) { return PMIX_OPERATION_SUCCEEDED; };
  return module;
}

pmix_proc_t process_named(const std::string& job_name, int rank) {
  pmix_proc_t process{};
  job_name.copy(process.nspace, PMIX_MAX_NSLEN);
  process.rank = rank;
  return process;
}

std::string take(char* text) {
  const std::unique_ptr<char, void (*)(void*)> owner(text, std::free);
  return text != nullptr ? text : "";
}

void start_server(const HwlocTree& tree, const std::string& scratch) {
  static pmix_server_module_t module = callbacks();
  static std::string source = "hwloc";
  static pmix_topology_t topology;
  topology = {source.data(), tree.get()};

  // Its other stores make shared-memory files, which take a third of its start-up and gain nothing
  // on one node. The ranks' environment was copied earlier, and is not affected.
  setenv("PMIX_MCA_gds", "hash", 0);

  PmixInfo info;
  info.add(PMIX_SERVER_TMPDIR, scratch);
  info.add(PMIX_SYSTEM_TMPDIR, scratch);
  info.add(PMIX_HOSTNAME, host_name());
  // So neither the server nor any rank need discover the machine again.
  info.add(PMIX_TOPOLOGY2, PMIX_TOPO, topology);
  info.add(PMIX_SERVER_SHARE_TOPOLOGY, PMIX_BOOL, true);
  const auto array = info.array();
  const auto& pmix = PmixLibrary::get();
  pmix.check(pmix.PMIx_server_init(&module, static_cast<pmix_info_t*>(array.array), array.size),
             "PMIx_server_init");
}

pmix_data_array_t describe_rank(const RankPlan& plan, int rank) {
  PmixInfo info;
  for (const char* key : {PMIX_RANK, PMIX_GLOBAL_RANK, PMIX_APP_RANK}) {
    info.add(key, PMIX_PROC_RANK, static_cast<pmix_rank_t>(rank));
  }
  for (const char* key : {PMIX_LOCAL_RANK, PMIX_NODE_RANK}) {
    info.add(key, PMIX_UINT16, static_cast<std::uint16_t>(rank));
  }
  for (const char* key : {PMIX_APPNUM, PMIX_NODEID}) info.add(key, PMIX_UINT32, std::uint32_t{0});
  info.add(PMIX_HOSTNAME, host_name());
  if (!plan.cpus.empty()) {
    std::string source = "hwloc";
    const auto bitmap = to_hwloc_bitmap(plan.cpus);
    const pmix_cpuset_t cpus{source.data(), bitmap.get()};
    char* locality = nullptr;
    const auto& pmix = PmixLibrary::get();
    pmix.check(pmix.PMIx_server_generate_locality_string(&cpus, &locality), "PMIx's locality");
    info.add(PMIX_LOCALITY_STRING, take(locality));
    info.add(PMIX_CPUSET, "hwloc:" + plan.cpus.str());
  }
  return info.array();
}

void register_job(const std::string& name, std::span<const RankPlan> ranks,
                  const std::string& scratch) {
  const auto& pmix = PmixLibrary::get();
  std::vector<std::string> numbers;
  numbers.reserve(ranks.size());
  for (int rank = 0; rank < length(ranks); ++rank) numbers.push_back(std::to_string(rank));

  PmixInfo info;
  for (const char* key : {PMIX_UNIV_SIZE, PMIX_JOB_SIZE, PMIX_APP_SIZE, PMIX_LOCAL_SIZE,
                          PMIX_NODE_SIZE, PMIX_MAX_PROCS}) {
    info.add(key, PMIX_UINT32, static_cast<std::uint32_t>(ranks.size()));
  }
  for (const char* key : {PMIX_NUM_NODES, PMIX_JOB_NUM_APPS})
    info.add(key, PMIX_UINT32, std::uint32_t{1});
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
    info.add(PMIX_PROC_INFO_ARRAY, PMIX_DATA_ARRAY, describe_rank(ranks[rank], rank));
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

Environment open_mpi_settings(std::span<const RankPlan> ranks, const std::string& scratch) {
  Environment settings;
  // Open MPI 4's other guesses at its launcher ("orte", and "slurm" in a batch script) conclude
  // that there is none, and each rank silently starts as a job of its own.
  settings["OMPI_MCA_schizo"] = "ompi";
  settings["OMPI_MCA_orte_bound_at_launch"] = "1";
  // Omni-Path's PSM2 wants one key for the job.
  std::random_device random;
  settings["OMPI_MCA_orte_precondition_transports"] =
      fmt::format("{:08x}{:08x}-{:08x}{:08x}", random(), random(), random(), random());
  // Shared memory then goes with the scratch directory, however the job ends.
  for (const char* user : {"btl_vader", "btl_sm", "osc_sm", "osc_rdma"}) {
    settings[fmt::format("OMPI_MCA_{}_backing_directory", user)] = scratch;
  }
  CpuSet cpus;
  for (const RankPlan& rank : ranks) cpus |= rank.cpus;
  if (!cpus.empty() && cpus.size() < length(ranks)) settings["OMPI_MCA_mpi_yield_when_idle"] = "1";
  return settings;
}

}  // namespace

bool PmixServer::is_built() { return true; }

PmixServer::PmixServer(EventLoop& loop, std::span<const RankPlan> ranks, const HwlocTree& tree,
                       const std::string& scratch, EventHandler on_event)
    : job_name_(fmt::format("rankbind.{}", getpid())),
      open_mpi_settings_(open_mpi_settings(ranks, scratch)),
      on_event_(std::move(on_event)) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) throw_errno("cannot make a pipe");
  events_.reset(ends[0]);
  event_pipe = ends[1];
  start_server(tree, scratch);
  register_job(job_name_, ranks, scratch);
  loop.on_readable(events_.get(), [this] { read(); });
}

void PmixServer::connect(Environment& environment, int rank) const {
  const auto& pmix = PmixLibrary::get();
  const pmix_proc_t process = process_named(job_name_, rank);
  char** entries = nullptr;
  pmix.check(pmix.PMIx_server_setup_fork(&process, &entries), "PMIx_server_setup_fork");
  for (char** entry = entries; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string text = take(*entry);
    const auto equals = text.find('=');
    environment[text.substr(0, equals)] = text.substr(equals + 1);
  }
  std::free(entries);
  environment.insert(open_mpi_settings_.begin(), open_mpi_settings_.end());
}

void PmixServer::read() {
  for (MpiEvent event; ::read(events_.get(), &event, sizeof event) == sizeof event;)
    on_event_(event);
}

}  // namespace rankbind
