#include "run/reserve.hpp"

#include <algorithm>
#include <thread>

#include "cli/messages.hpp"
#include "job/own_share.hpp"
#include "share/gpu_pool.hpp"
#include "support/errors.hpp"
#include "support/lists.hpp"
#include "support/text.hpp"

namespace rankbind {
namespace {

/// `tasks` of this job, this one included, each ask the pool for the same.
std::vector<int> wait_for_gpus(const GpuPool& pool, std::vector<GpuLock>& locks, int count,
                               int tasks, bool dry_run) {
  using namespace std::chrono_literals;
  const GpuNeeds needs{count};
  const auto wanted = count_of(count, "GPU");
  for (bool first = true;; first = false) {
    if (auto chosen = pool.lease(locks, needs, true)) {
      std::ranges::sort(*chosen);
      return std::move(*chosen);
    }
    const int healthy = length(pool.sufficient(needs));
    if (healthy < count) {
      reject("--reserve needs {}, but the job has {} (see 'rankbind gpus')", wanted,
             count_of(healthy, "healthy GPU"));
    }
    if (dry_run) {
      throw Failure(exit_status::check_failed, fmt::format("it would have to wait for {}", wanted));
    }
    if (first) say(fmt::format("waiting for {} to be free (see 'rankbind gpus')", wanted));
    if (first && tasks > healthy / count) {
      warn(
          {fmt::format("this node has too few GPUs for all {} tasks at once, so they take turns; "
                       "if their ranks wait for each other, the job hangs",
                       tasks)});
    }
    std::this_thread::sleep_for(25ms);
  }
}

/// Warns if whoever reserves another GPU in the same way would get some of the plan's CPUs.
void warn_of_neighbours(Plan& ours, const GpuPool& pool, const std::vector<int>& chosen,
                        Request request) {
  CpuSet cpus;
  for (const RankPlan& rank : ours.ranks) cpus |= rank.cpus;
  request.ranks = request.gpus_per_rank = 1;
  request.cores_per_rank.reset();
  IdSet rivals;
  for (int device = 0; device < pool.size(); ++device) {
    if (!contains(chosen, device) &&
        plan(pool.topology(), pool.narrow(request, {device})).ranks[0].cpus.intersects(cpus)) {
      rivals.insert(pool.devices()[device].gpu->id);
    }
  }
  if (rivals.empty()) return;
  ours.warnings.push_back(fmt::format(
      "the ranks would share CPUs with whoever reserves GPU {}, {}", rivals.str(),
      request.cores == CoreMode::per_gpu ? "as there are too few" : "under this --cores"));
}

}  // namespace

Reservation reserve(const Topology& topology, Request request,
                    const std::optional<Membership>& task, bool dry_run) {
  const TaskPool cpus = task ? pool_of_task(topology, request.environment, *task, *request.pool)
                             : TaskPool{*request.pool};
  request.pool = cpus.cpus;
  if (request.cores == CoreMode::split && !cpus.is_own) request.cores = CoreMode::per_gpu;
  if (!request.ranks && request.gpus.empty()) request.ranks = 1;
  request.ranks = length(plan(topology, request).ranks);  // A bad request should not wait first.
  if (task) number_across_tasks(request, *task);

  const GpuPool pool(topology, request.environment, request.gpus);
  auto locks = pool.open_locks();
  const auto chosen = wait_for_gpus(pool, locks, *request.ranks * request.gpus_per_rank,
                                    task && !cpus.is_own ? task->tasks_here() : 1, dry_run);
  Plan ours = plan(topology, pool.narrow(request, chosen));
  if (request.cores != CoreMode::shared && !cpus.is_own) {
    warn_of_neighbours(ours, pool, chosen, request);
  }
  return {std::move(ours), std::move(locks)};
}

}  // namespace rankbind
