#pragma once

#include <functional>

#include "os/kernel.hpp"

namespace rankbind {

/// The calling thread's binding.
Observation observe();

/// These throw Error unless the kernel reports exactly what was asked for.
void verify_affinity(const CpuSet& cpus, pid_t thread = 0);
void verify_memory_policy(const NumaPolicy& policy);

/// Gives the calling thread the rank's CPUs and memory policy, and reads both back. They pass to
/// its children and survive exec. Memory is left alone where the system forbids a policy.
/// Throws Error if the kernel refuses, or reports anything but what was asked.
void bind_thread(const RankPlan& rank);

/// Remembers the calling thread's CPUs and memory policy, and restores them at the end of a scope.
class SavedBinding {
 public:
  SavedBinding() = default;
  SavedBinding(const SavedBinding&) = delete;
  SavedBinding& operator=(const SavedBinding&) = delete;
  ~SavedBinding();

 private:
  CpuSet cpus_ = kernel::affinity();
  kernel::SavedPolicy policy_;
};

/// Gives CPUs to the listed threads, and to any that they start meanwhile. If it throws, it has
/// first put them all back.
void move_threads(const std::function<std::vector<pid_t>()>& thread_ids, const CpuSet& cpus);

/// Gives every thread of this process the rank's CPUs, the calling thread its memory policy, and
/// the process its variables. Adds a warning to `rank` for whatever it could not reach.
/// If it throws, it has first put everything back.
void bind_process(RankPlan& rank, bool verify);

}  // namespace rankbind
