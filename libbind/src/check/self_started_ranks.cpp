#include "check/self_started_ranks.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/lists.hpp"
#include "model/vendors.hpp"

namespace rankbind {
namespace {

using Family = std::vector<Observation*>;

bool is_numbered_by_launcher(const Family& family) {
  std::set<int> ranks;
  std::set<pid_t> launchers;
  for (const Observation* process : family) {
    if (!process->member) return false;
    ranks.insert(process->member->rank);
    const auto& launcher = process->member->launcher_process;
    launchers.insert(launcher ? launcher->pid : 0);
  }
  return ranks.size() == family.size() && launchers.size() == 1;
}

/// By a variable if one tells them apart, and otherwise as they were started.
void sort_by_local_rank(Family& family) {
  std::ranges::sort(family, {}, [](const Observation* one) { return one->inspected->pid; });
  for (const char* name : {"RANKBIND_LOCAL_RANK", "LOCAL_RANK"}) {
    std::map<int, Observation*> by_rank;
    for (Observation* one : family) by_rank[number_in(one->environment, name).value_or(0)] = one;
    if (by_rank.size() < family.size()) continue;
    std::ranges::transform(by_rank, family.begin(), [](auto& entry) { return entry.second; });
    return;
  }
}

void pass_to_workers(const Observation& parent, std::vector<Observation>& processes) {
  for (Observation& child : processes) {
    if (child.inspected->parent != parent.inspected->pid || child.inspected->has_process_group ||
        (child.member && child.member->started_by(LauncherKind::program))) {
      continue;
    }
    child.member = parent.member;
    pass_to_workers(child, processes);
  }
}

/// Siblings that differ in these were started one by one, as a queue's jobs are.
Words marks_of_a_job(const Observation& process) {
  Words marks{value_of(process.environment, "RANKBIND_JOB")};
  for (const VendorTraits& vendor : vendors()) {
    marks.push_back(value_of(process.environment, vendor.mask.variable));
  }
  return marks;
}

}  // namespace

void number_self_started_ranks(std::vector<Observation>& processes) {
  std::set<pid_t> parents;
  for (const Observation& process : processes) {
    if (process.inspected->has_process_group) parents.insert(process.inspected->parent);
  }
  std::map<std::pair<pid_t, Words>, Family> families;
  for (Observation& process : processes) {
    const Inspection& inspected = *process.inspected;
    if (!inspected.has_process_group) continue;
    const pid_t starter = parents.contains(inspected.pid) ? inspected.pid : inspected.parent;
    families[{starter, marks_of_a_job(process)}].push_back(&process);
  }

  constexpr LauncherTraits program{
      .name = "its parent",
      .kind = LauncherKind::program,
      .wrapper_form = "in each rank, call rankbind.bind_rank(local_rank=, local_size=)"};
  for (auto& [key, family] : families) {
    if (family.size() < 2 || is_numbered_by_launcher(family)) continue;
    sort_by_local_rank(family);
    for (int rank = 0; Observation * process : family) {
      Ancestor starter{.pid = key.first, .environment = process->environment};
      process->member = {program, rank, std::nullopt, rank, length(family), std::move(starter)};
      ++rank;
      pass_to_workers(*process, processes);
    }
  }
}

}  // namespace rankbind
