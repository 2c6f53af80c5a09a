#include "scheduler/device_chooser.hpp"

#include <algorithm>
#include <tuple>

#include "base/lists.hpp"

namespace rankbind {

// Without a sensor, a device's utilisation is taken to be how full its queue is.
double DeviceChooser::utilization(const Candidate& candidate) const {
  return candidate.utilization.value_or(static_cast<double>(candidate.pending) /
                                        config_.max_queue_depth);
}

double DeviceChooser::cost(const Candidate& candidate) const {
  const double with_this_task = candidate.pending + 1;
  switch (config_.strategy) {
    case Strategy::least_utilized: return utilization(candidate);
    case Strategy::shortest_queue: return with_this_task;
    case Strategy::weighted_capacity: return with_this_task / candidate.slots;
    case Strategy::adaptive: {
      if (finished_ < config_.adaptive_warmup_tasks) return 0;
      // A device that has finished nothing may be the slowest, so it is tried one task at a time.
      const DeviceStats& past = history_[candidate.device];
      constexpr double unknown = 1e9;
      return past.finished > 0 ? with_this_task * past.mean_seconds : candidate.pending * unknown;
    }
    default: return 0;
  }
}

int DeviceChooser::choose(const std::vector<Candidate>& candidates, const std::string& key) {
  constexpr std::size_t most_keys = 1 << 20;
  const bool has_key = config_.device_affinity && !key.empty();
  const auto home = has_key ? home_of_key_.find(key) : home_of_key_.end();
  const int devices = length(history_);
  const Candidate& best = *std::ranges::min_element(candidates, {}, [&](const Candidate& one) {
    return std::tuple(utilization(one) > config_.overload_threshold,
                      home == home_of_key_.end() || home->second != one.device, cost(one),
                      (one.device - next_ + devices) % devices);
  });
  if (home != home_of_key_.end() && home->second == best.device) return best.device;

  next_ = (best.device + 1) % devices;
  if (home_of_key_.size() >= most_keys) home_of_key_.clear();
  if (has_key) home_of_key_.emplace(key, best.device);
  return best.device;
}

void DeviceChooser::record(int device, double seconds) {
  constexpr std::uint64_t memory = 8;  // About this many tasks count.
  DeviceStats& past = history_[device];
  past.mean_seconds +=
      (seconds - past.mean_seconds) / static_cast<double>(std::min(++past.finished, memory));
  ++finished_;
}

}  // namespace rankbind
