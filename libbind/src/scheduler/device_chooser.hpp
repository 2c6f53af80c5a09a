#pragma once

#include <optional>
#include <unordered_map>

#include "rankbind/scheduler.hpp"

namespace rankbind {

inline std::vector<std::string> choices(Strategy /*tag*/) {
  return {"round-robin", "least-utilized", "shortest-queue", "weighted-capacity", "adaptive"};
}

/// Throws InputError if a field is out of its range.
void check_config(const SchedulerConfig& config);

/// A device that can take the next task.
struct Candidate {
  int device = 0;
  int pending = 0;
  int slots = 1;
  /// From 0 to 1, if a sensor says.
  std::optional<double> utilization;
};

/// Chooses a device for each task, for the scheduler and for the queue. It asks the system nothing.
class DeviceChooser {
 public:
  DeviceChooser(const SchedulerConfig& config, int devices) : config_(config), history_(devices) {}

  /// `candidates` must not be empty.
  int choose(const std::vector<Candidate>& candidates, const std::string& key = "");

  void record(int device, double seconds);
  /// All but `pending`.
  [[nodiscard]] const DeviceStats& history(int device) const { return history_[device]; }

 private:
  [[nodiscard]] double utilization(const Candidate& candidate) const;
  [[nodiscard]] double cost(const Candidate& candidate) const;

  SchedulerConfig config_;
  std::vector<DeviceStats> history_;
  std::int64_t finished_ = 0;
  int next_ = 0;
  std::unordered_map<std::string, int> home_of_key_;
};

}  // namespace rankbind
