#include <algorithm>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "discover/discover.hpp"
#include "lease/gpu_pool.hpp"

namespace rankbind {
namespace {

using Locks = std::vector<GpuLock>;

std::vector<GpuStatus> free_of(std::vector<GpuStatus> gpus) {
  std::erase_if(gpus, [](const GpuStatus& gpu) { return !gpu.free(); });
  return gpus;
}

int slots_of(const std::vector<GpuStatus>& gpus) {
  int sum = 0;
  for (const GpuStatus& gpu : gpus) sum += gpu.slots;
  return sum;
}

std::optional<std::vector<int>> would_lease(const GpuPool& pool, Locks& locks,
                                            const GpuNeeds& needs) {
  auto fit = pool.sufficient(needs);
  std::erase_if(fit, [&](int device) {
    return locks[device].other_holder() || locks[device].next_turn_is_anothers();
  });
  if (length(fit) < needs.count) return std::nullopt;
  fit.resize(needs.count);
  return fit;
}

}  // namespace

void Grant::release() {
  if (!held()) throw Error("this grant holds no lease: it has been returned, or was a dry run");
  leases_.reset();
}

Inventory::Inventory()
    : Inventory(describe_machine({.environment = current_environment(), .needs_uuids = true}),
                current_environment()) {}

Inventory::Inventory(Topology topology, const Environment& environment)
    : pool_(std::make_shared<GpuPool>(std::move(topology), environment)) {}

std::vector<GpuStatus> Inventory::gpus() const { return pool_->statuses(); }

bool Inventory::cuda_available() const {
  return traits(pool_->topology().vendor).runs_cuda && pool_->driver_answers() && pool_->size() > 0;
}

int Inventory::gpu_count() const { return pool_->size(); }

int Inventory::total_slots() const { return slots_of(gpus()); }

int Inventory::free_slots() const { return slots_of(free_of(gpus())); }

int Inventory::largest_free_slots() const {
  int most = 0;
  for (const GpuStatus& gpu : free_of(gpus())) most = std::max(most, gpu.slots);
  return most;
}

std::optional<std::uint64_t> Inventory::largest_free_memory() const {
  std::optional<std::uint64_t> most;
  for (const GpuStatus& gpu : free_of(gpus())) most = std::max(most, gpu.free_memory);
  return most;
}

std::optional<Grant> Inventory::allocate(const GpuNeeds& needs, bool dry_run) const {
  if (needs.count < 1) reject("an allocation needs at least 1 GPU, not {}", needs.count);
  auto locks = std::make_unique<Locks>(pool_->open_locks());
  const auto chosen =
      dry_run ? would_lease(*pool_, *locks, needs) : pool_->lease(*locks, needs, false);
  if (!chosen) return std::nullopt;

  Grant grant;
  for (const int device : *chosen) {
    grant.memory += grant.gpus.emplace_back(pool_->sense(device)).free_memory.value_or(0);
  }
  grant.slots = slots_of(grant.gpus);
  MaskSetting mask = pool_->mask_for(*chosen);
  grant.env = std::move(mask.set);
  grant.unset = std::move(mask.unset);
  if (!dry_run) {
    grant.leases_ = {locks.release(), [](void* held) { delete static_cast<Locks*>(held); }};
  }
  return grant;
}

}  // namespace rankbind
