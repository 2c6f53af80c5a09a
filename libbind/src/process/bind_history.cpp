#include "process/bind_history.hpp"

#include <mutex>

#include "base/environment.hpp"
#include "os/kernel.hpp"

namespace rankbind {
namespace {

[[maybe_unused]] const CpuSet& at_load = initial_cpus();

struct History {
  std::mutex mutex;
  std::optional<CpuSet> pool_before_bind;
  Environment before_bind_rank;
  RankPlan share;
} history;

}  // namespace

const CpuSet& initial_cpus() {
  static const CpuSet cpus = kernel::affinity();
  return cpus;
}

CpuSet own_pool() {
  const std::lock_guard lock(history.mutex);
  return history.pool_before_bind.value_or(kernel::affinity());
}

CpuSet pool_before_binding() {
  const std::lock_guard lock(history.mutex);
  if (!history.share.cpus.empty()) return initial_cpus();
  return history.pool_before_bind.value_or(kernel::affinity());
}

void note_bind(const CpuSet& pool) {
  const std::lock_guard lock(history.mutex);
  history.pool_before_bind = pool;
}

Environment environment_before_bind_rank() {
  const std::lock_guard lock(history.mutex);
  Environment environment = current_environment();
  const auto put_back = [&](const std::string& name, const std::optional<std::string>& ours) {
    if (lookup(environment, name) != ours) return;
    environment.erase(name);
    if (const auto before = lookup(history.before_bind_rank, name)) environment[name] = *before;
  };
  for (const auto& [name, value] : history.share.env) put_back(name, value);
  for (const auto& name : history.share.unset) put_back(name, std::nullopt);
  return environment;
}

void note_bind_rank(const Environment& before, const RankPlan& rank) {
  const std::lock_guard lock(history.mutex);
  history.pool_before_bind.reset();
  history.before_bind_rank = before;
  history.share = rank;
}

}  // namespace rankbind
