#include "run/reserve.hpp"

#include <algorithm>
#include <thread>

#include "cli/messages.hpp"
#include "plan/rank_environment.hpp"
#include "share/gpu_pool.hpp"
#include "support/errors.hpp"
#include "support/lists.hpp"
#include "support/text.hpp"

namespace rankbind {

std::vector<GpuLock> reserve_gpus(const Topology& topology, Request& request, bool dry_run) {
  using namespace std::chrono_literals;
  if (request.cores == CoreMode::split) request.cores = CoreMode::per_gpu;
  if (!request.ranks && request.gpus.empty()) request.ranks = 1;
  const int ranks = length(plan(topology, request).ranks);  // A bad request should not wait first.

  const GpuPool pool(topology, request.environment, request.gpus);
  const GpuNeeds needs{ranks * request.gpus_per_rank};
  const auto wanted = count_of(needs.count, "GPU");
  auto locks = pool.open_locks();
  std::optional<std::vector<int>> chosen;
  for (bool first = true; !(chosen = pool.lease(locks, needs, true)); first = false) {
    if (const int healthy = length(pool.sufficient(needs)); healthy < needs.count) {
      reject("--reserve needs {}, but the job has {} (see 'rankbind gpus')", wanted,
             count_of(healthy, "healthy GPU"));
    }
    if (dry_run) {
      throw Failure(exit_status::check_failed, fmt::format("it would have to wait for {}", wanted));
    }
    if (first) say(fmt::format("waiting for {} to be free (see 'rankbind gpus')", wanted));
    std::this_thread::sleep_for(25ms);
  }

  std::ranges::sort(*chosen);
  const MaskSetting mask = pool.mask_for(*chosen);
  request.environment =
      environment_of({.env = mask.set, .unset = mask.unset}, std::move(request.environment));
  request.gpus.clear();
  request.ranks = ranks;
  return locks;
}

}  // namespace rankbind
