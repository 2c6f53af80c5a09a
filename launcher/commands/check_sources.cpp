#include "commands/check_sources.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/environment.hpp"
#include "base/lists.hpp"
#include "base/messages.hpp"
#include "check/neighbours.hpp"
#include "model/queries.hpp"
#include "model/vendors.hpp"
#include "os/files.hpp"
#include "process/apply.hpp"
#include "process/inspect.hpp"
#include "process/membership.hpp"

namespace rankbind {
namespace {

constexpr std::size_t largest_job_output = std::size_t{256} << 20;

/// Sends this process's stdout to memory, for as long as it lives.
class CapturedOutput {
 public:
  CapturedOutput() {
    if (!original_ || !memory_ || dup2(memory_.get(), STDOUT_FILENO) < 0) {
      throw_errno("cannot capture the probes' output");
    }
  }
  CapturedOutput(const CapturedOutput&) = delete;
  CapturedOutput& operator=(const CapturedOutput&) = delete;
  ~CapturedOutput() { dup2(original_.get(), STDOUT_FILENO); }

  [[nodiscard]] std::string text() const {
    lseek(memory_.get(), 0, SEEK_SET);
    return read_user_input(memory_.get(), "the probes' output", largest_job_output);
  }

 private:
  Fd original_{fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)};
  Fd memory_{memfd_create("probes", MFD_CLOEXEC)};
};

void compare_all_neighbours(Audit& audit) {
  for (const auto& [host, neighbours] : by_host(audit.records)) compare_neighbours(neighbours);
}

/// Discovery looks up UUIDs and MIG instances only if the mask has some, so it gets every mask.
Topology discover_for(const std::vector<Observation>& processes, Placement placement) {
  for (const VendorTraits& vendor : vendors()) {
    Words masks;
    for (const Observation& process : processes) {
      masks.push_back(value_of(process.environment, vendor.mask.variable));
    }
    placement.request.environment[vendor.mask.variable] = join(masks);
  }
  return placement.discover().topology;
}

Record examine_other(const Topology& topology, const Observation& process,
                     const CheckCriteria& criteria) {
  if (!process.inspected->obstacle.empty()) return unexamined(process, process.inspected->obstacle);
  try {
    return examine(topology, process, criteria);
  } catch (const InputError& error) {
    // One process's bad variables must not hide the verdict on the others.
    return unexamined(process, error.what());
  }
}

}  // namespace

Record audit_self(const Placement& placement, const CheckCriteria& criteria) {
  Observation self = observe();
  self.member =
      effective_membership(self.environment, [](const auto& one) { return own_membership(one); });
  Record record = examine(placement.discover().topology, self, criteria);
  record.host = host_name();
  return record;
}

Audit audit_running(const Placement& placement, const CheckCriteria& criteria,
                    const std::vector<pid_t>& pids) {
  const auto [processes, unreadable] = pids.empty() ? inspect_all() : NodeProcesses{inspect(pids)};
  const Topology topology = discover_for(processes, placement);
  if (criteria.gpu_id && !criteria.file) require_gpu(topology, *criteria.gpu_id);
  Audit audit;
  for (const Observation& process : processes) {
    audit.records.emplace_back(examine_other(topology, process, criteria)).host = host_name();
  }
  compare_all_neighbours(audit);
  if (processes.empty()) {
    audit.findings.push_back({Severity::warning, "nothing-found",
                              "no process that we may read is a rank, or has a GPU open or masked",
                              "name the processes with --pid"});
  }
  if (!unreadable.empty()) {
    audit.findings.push_back(
        {Severity::warning, "unreadable",
         "we may not read, and so did not check, pid " + number_list(unreadable, 8),
         "run the check as root"});
  }
  return audit;
}

Audit audit_lines(const Words& paths) {
  Audit audit;
  for (const auto& path : paths.empty() ? Words{"-"} : paths) {
    if (path == "-") {
      add_lines(audit, read_user_input(STDIN_FILENO, "the input", largest_job_output), "the input");
    } else {
      add_lines(audit, read_user_file(path, "file", largest_job_output), quote(path));
    }
  }
  if (audit.records.empty()) {
    reject("there is no line of 'rankbind check --json' to merge{}",
           audit.findings.empty() ? "" : ": " + audit.findings[0].cause);
  }
  find_missing_ranks(audit);
  compare_all_neighbours(audit);
  return audit;
}

Audit audit_probes(RunOptions options) {
  const auto ranks = options.placement.request.ranks;
  const CapturedOutput output;
  const int status = run(std::move(options));
  Audit audit;
  add_lines(audit, output.text(), "the probes' output");
  const auto& records = audit.records;
  const bool complete =
      !records.empty() && length(records) >= ranks.value_or(records[0].uses.local_size);
  if (status > exit_status::check_failed || !complete) {
    throw Failure(std::max(status, exit_status::check_failed), "the probes did not all report");
  }
  compare_all_neighbours(audit);
  return audit;
}

}  // namespace rankbind
