#include "process/apply.hpp"

#include <unistd.h>

#include <cstdlib>
#include <mutex>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "os/files.hpp"
#include "os/processes.hpp"
#include "process/openmp_runtime.hpp"
#include "process/own_record.hpp"

namespace rankbind {
namespace {

std::vector<pid_t> own_thread_ids() {
  auto ids = list_numbers("/proc/self/task");
  for (pid_t& id : ids) {
    if (proc_is_ours()) break;
    // The last of a thread's ids is the one in its own namespace.
    const std::string status = kernel_text(fmt::format("/proc/self/task/{}/status", id));
    const auto all = find_field(status, "NSpid", ':').value_or("");
    id = parse_integer(all.substr(all.rfind('\t') + 1)).value_or(kernel::thread_id());
  }
  if (ids.empty()) throw Error("cannot list this process's threads: /proc is not mounted");
  return ids;
}

/// Returns false if the thread has ended.
bool move_thread(pid_t thread, const CpuSet& cpus) {
  try {
    kernel::set_affinity(cpus, thread);
    return true;
  } catch (const SystemError& error) {
    if (error.number() == ESRCH) return false;
    throw;
  }
}

/// Moves threads, and unless told to keep the result, moves them back.
class ThreadMove {
 public:
  ThreadMove() = default;
  ThreadMove(const ThreadMove&) = delete;
  ThreadMove& operator=(const ThreadMove&) = delete;

  ~ThreadMove() {
    for (const auto& [thread, cpus] : before_) {
      try {
        move_thread(thread, cpus);
      } catch (const std::exception&) {
        continue;  // The cpuset no longer holds what this one had.
      }
    }
  }

  template <typename List>
  void move_all(List thread_ids, const CpuSet& cpus, bool verify) {
    // A thread that has not moved yet may start another, so go round until none is left behind.
    for (bool found = true; std::exchange(found, false);) {
      for (const pid_t thread : thread_ids()) {
        const CpuSet had = kernel::affinity(thread);
        if (had.empty() || had == cpus || before_.contains(thread) || !move_thread(thread, cpus)) {
          continue;
        }
        before_[thread] = had;
        found = true;
        if (verify) verify_affinity(cpus, thread);
      }
    }
  }

  void keep() { before_.clear(); }

 private:
  std::map<pid_t, CpuSet> before_;
};

void bind_memory(RankPlan& rank, bool verify) {
  kernel::SavedPolicy before;
  const auto policy = policy_of(rank);
  if (!kernel::set_memory_policy(policy)) {
    rank.numa_nodes = {};
    if (!kernel::has_numa()) return;
    rank.warnings.push_back(
        fmt::format("memory is not bound: the system forbids the policy '{}'", policy.str()));
    return;
  }
  if (verify) verify_memory_policy(policy);
  before.discard();
}

}  // namespace

Observation observe() {
  Observation seen{kernel::affinity(), kernel::memory_policy(), true, true, current_environment()};
  seen.has_numa = seen.policy || kernel::has_numa();
  seen.applies_affinity = kernel::applies_affinity();
  if (seen.policy && seen.policy->mode == NumaPolicy::Mode::local) {
    const NodeSet nodes = kernel::allowed_nodes();
    seen.can_set_policy = kernel::supports({NumaPolicy::Mode::preferred, {nodes.first()}});
    seen.can_prefer_several = kernel::supports({NumaPolicy::Mode::preferred, nodes});
  }
  return seen;
}

void verify_affinity(const CpuSet& cpus, pid_t thread) {
  const CpuSet actual = kernel::affinity(thread);
  if (!actual.empty() && actual != cpus && kernel::applies_affinity()) {
    throw Error(fmt::format("asked for CPUs {}, but the kernel gave {}; the cpuset has changed",
                            cpus.str(), actual.str()));
  }
}

void verify_memory_policy(const NumaPolicy& policy) {
  if (const auto actual = kernel::memory_policy(); actual && *actual != policy) {
    throw Error(fmt::format("asked for memory policy '{}', but the kernel gave '{}'", policy.str(),
                            actual->str()));
  }
}

void bind_thread(const RankPlan& rank) {
  if (!rank.cpus.empty()) {
    kernel::set_affinity(rank.cpus);
    verify_affinity(rank.cpus);
  }
  const auto policy = policy_of(rank);
  if (!policy.nodes.empty() && kernel::set_memory_policy(policy)) verify_memory_policy(policy);
}

SavedBinding::~SavedBinding() {
  try {
    kernel::set_affinity(cpus_);
  } catch (const std::exception&) {
    // The cpuset no longer holds what the thread had, so there is nothing to go back to.
    return;
  }
}

void move_threads(const std::function<std::vector<pid_t>()>& thread_ids, const CpuSet& cpus) {
  ThreadMove threads;
  threads.move_all(thread_ids, cpus, false);
  threads.keep();
}

void bind_process(RankPlan& rank, bool verify) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  const int others = length(own_thread_ids()) - 1;

  ThreadMove threads;
  if (!rank.cpus.empty()) threads.move_all(own_thread_ids, rank.cpus, verify);
  if (!rank.numa_nodes.empty()) bind_memory(rank, verify);
  threads.keep();

  if (!rank.cpus.empty() && !confine_openmp_runtime(rank.cpus)) {
    rank.warnings.emplace_back(
        "OpenMP is loaded already, and may give later threads and children the old CPUs; bind "
        "before it starts");
  }
  if (others > 0 && !rank.numa_nodes.empty() && kernel::allowed_nodes().size() > 1) {
    rank.warnings.push_back(fmt::format(
        "the memory policy does not reach {} already running; bind before threads start",
        count_of(others, "thread")));
  }
  for (const auto& name : rank.unset) unsetenv(name.c_str());
  for (const auto& [name, value] : rank.env) setenv(name.c_str(), value.c_str(), 1);
  publish_own_record();
}

}  // namespace rankbind
