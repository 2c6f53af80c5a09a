#include "wireup/pmix_server.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <random>

#include "base/lists.hpp"
#include "base/messages.hpp"
#include "wireup/pmix_library.hpp"
#include "wireup/pmix_namespace.hpp"

namespace rankbind {
namespace {

// libpmix calls back on its own thread, with no context. The events cross to ours in a pipe, which
// has each before the rank gets its answer, and so before the rank can exit.
Fd event_pipe;

pmix_status_t post(MpiEvent::Kind kind, const pmix_proc_t* process, int code = 0) {
  const MpiEvent event{kind, static_cast<int>(process->rank), code};
  write_all(event_pipe.get(), {reinterpret_cast<const char*>(&event), sizeof event});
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

void start_server(const HwlocTree& tree, const std::string& scratch) {
  static pmix_server_module_t module = callbacks();
  static std::string source = "hwloc";
  static const HwlocTree kept = tree;
  static pmix_topology_t topology{source.data(), kept.get()};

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

PmixServer::PmixServer(EventLoop& loop, std::span<const RankPlan> ranks,
                       std::span<const int> programs, const HwlocTree& tree,
                       const std::string& scratch, EventHandler on_event)
    : job_name_(fmt::format("rankbind.{}", getpid())),
      open_mpi_settings_(open_mpi_settings(ranks, scratch)),
      on_event_(std::move(on_event)) {
  Pipe events = make_pipe(O_NONBLOCK);
  events_ = std::move(events.read_end);
  event_pipe = std::move(events.write_end);
  start_server(tree, scratch);
  register_namespace(job_name_, ranks, programs, scratch);
  loop.on_readable(events_.get(), [this] { read(); });
}

void PmixServer::connect(Environment& environment, int rank) const {
  const auto& pmix = PmixLibrary::get();
  const pmix_proc_t process = process_named(job_name_, rank);
  char** entries = nullptr;
  pmix.check(pmix.PMIx_server_setup_fork(&process, &entries), "PMIx_server_setup_fork");
  for (char** entry = entries; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string text = take_string(*entry);
    const auto equals = text.find('=');
    environment[text.substr(0, equals)] = text.substr(equals + 1);
  }
  std::free(entries);
  environment.insert(open_mpi_settings_.begin(), open_mpi_settings_.end());
}

void PmixServer::read() {
  for (MpiEvent event; ::read(events_.get(), &event, sizeof event) == sizeof event;) {
    on_event_(event);
  }
}

}  // namespace rankbind
