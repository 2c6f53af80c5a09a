#include "check/main_processes.hpp"

#include <algorithm>
#include <tuple>

#include "base/environment.hpp"
#include "model/vendors.hpp"
#include "plan/rank_environment.hpp"

namespace rankbind {
namespace {

std::vector<std::string> masks_of(const Process& process) {
  std::vector<std::string_view> names{"HIP_VISIBLE_DEVICES"};
  for (const auto& vendor : vendors) names.push_back(vendor.mask);
  std::vector<std::string> masks;
  for (const auto name : names) {
    const auto mask = value_of(process.seen.environment, name);
    if (!mask.empty() && mask != "-1" && mask != "NoDevFiles") masks.push_back(mask);
  }
  return masks;
}

/// The launcher's process and the rank, or zeros for a process that is no rank.
std::pair<pid_t, int> seat_of(const Process& process) {
  const auto& member = process.member;
  if (!member) return {};
  return {member->starter ? member->starter->pid : -1, member->rank};
}

/// Whether `parent` is a script or launcher that only waits for `child`.
bool only_started(const Process& parent, const Process& child) {
  const Exterior& above = *parent.exterior;
  if (child.exterior->parent != above.pid || !above.gpu_files.empty()) return false;
  // A program that forks workers is no script. Nor is one that has left the CPUs of its plan.
  const bool forked = above.name == child.exterior->name && !above.name.ends_with("sh") &&
                      masks_of(parent) == masks_of(child);
  const bool strayed = parent.seen.environment.contains(plan_variable) &&
                       !parent.seen.cpus.includes(child.seen.cpus);
  const bool idle_script =
      above.threads.size() == 1 && !above.threads[0].busy && !forked && !strayed;
  const bool launcher = child.member && seat_of(parent) != seat_of(child);
  return idle_script || launcher || !child.exterior->gpu_files.empty();
}

using Parents = std::map<pid_t, pid_t>;

bool descends(const Parents& parents, pid_t pid, pid_t ancestor) {
  // Process ids are reused, so what was read at different moments may hold a loop.
  for (std::size_t steps = 0; steps < parents.size() && parents.contains(pid); ++steps) {
    pid = parents.at(pid);
    if (pid == ancestor) return true;
  }
  return false;
}

bool same_work(const Process& one, const Process& other, const Parents& parents) {
  if (seat_of(one) != seat_of(other) || masks_of(one) != masks_of(other)) return false;
  // Every job of a queue is rank 0.
  if (lookup(one.seen.environment, "RANKBIND_JOB") !=
      lookup(other.seen.environment, "RANKBIND_JOB")) {
    return false;
  }
  const Exterior& first = *one.exterior;
  const Exterior& second = *other.exterior;
  if (first.computes && second.computes && first.gpu_files != second.gpu_files) return false;
  return one.member || descends(parents, first.pid, second.pid) ||
         descends(parents, second.pid, first.pid);
}

auto weight(const Process& process) {
  const Exterior& exterior = *process.exterior;
  return std::tuple(!exterior.gpu_files.empty(), exterior.threads.size(), -exterior.pid);
}

}  // namespace

bool is_of_interest(const Process& process) {
  const Exterior& exterior = *process.exterior;
  return process.member || exterior.computes || !masks_of(process).empty() ||
         !exterior.obstacle.empty();
}

std::vector<Process> principals(std::vector<Process> processes) {
  std::vector<Process*> workers;
  Parents parents;
  for (Process& process : processes) {
    parents[process.exterior->pid] = process.exterior->parent;
    const auto started = [&](const Process& child) { return only_started(process, child); };
    if (std::ranges::none_of(processes, started)) workers.push_back(&process);
  }
  std::ranges::sort(workers, std::greater{}, [](const Process* one) { return weight(*one); });

  std::vector<Process> kept;
  for (Process* worker : workers) {
    const auto principal = std::ranges::find_if(
        kept, [&](const Process& other) { return same_work(other, *worker, parents); });
    if (principal == kept.end()) {
      kept.push_back(std::move(*worker));
    } else {
      principal->seen.cpus |= worker->seen.cpus;
      std::ranges::copy_if(worker->exterior->threads,
                           std::back_inserter(principal->exterior->helpers), &Thread::busy);
    }
  }
  std::ranges::sort(kept, {}, [](const Process& one) { return one.exterior->pid; });
  return kept;
}

}  // namespace rankbind
