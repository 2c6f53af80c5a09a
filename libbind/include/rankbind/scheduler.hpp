#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "rankbind/error.hpp"
#include "rankbind/export.h"

namespace rankbind {

enum class Strategy {
  round_robin,
  least_utilized,
  shortest_queue,
  weighted_capacity,  ///< The shortest queue for its card's slots.
  adaptive,           ///< The soonest finish, by measured run times.
};

struct RANKBIND_API SchedulerConfig {
  /// The first so many visible GPUs, or 0 for all. Without GPUs, devices are shares of the cores.
  int num_devices = 0;
  Strategy strategy = Strategy::round_robin;
  /// Tasks on one device, the running one included.
  int max_queue_depth = 64;
  /// How old a reading of utilisation and health may be.
  int utilization_sample_interval_ms = 100;
  /// Tasks with one key prefer one device.
  bool device_affinity = true;
  /// A device above this utilisation gets a task only if no other can take it.
  double overload_threshold = 0.85;
  /// `adaptive` is round-robin until this many tasks have finished.
  int adaptive_warmup_tasks = 50;
  /// False runs each task in the caller of `submit`.
  bool async_execution = true;
  /// The most that the `memory_mb` of one device's tasks may add up to, or 0 for no limit.
  int device_memory_budget_mb = 0;

  /// Missing keys keep their defaults. Throws InputError for an unknown key or a bad value.
  static SchedulerConfig from_json(std::string_view text);
  [[nodiscard]] std::string to_json() const;
  static SchedulerConfig load(const std::string& path);
  /// Replaces the file whole, or not at all.
  void save(const std::string& path) const;

  bool operator==(const SchedulerConfig&) const = default;
};

/// No device can take the task now.
class RANKBIND_API SchedulerFull : public Error {
 public:
  using Error::Error;
};

struct TaskOptions {
  /// See `device_affinity`. Empty for none.
  std::string key;
  int memory_mb = 0;
};

struct DeviceStats {
  /// Queued or running.
  int pending = 0;
  std::uint64_t finished = 0;
  /// A moving average of recent tasks.
  double mean_seconds = 0;
};

/// Runs tasks on a thread for each GPU, bound near it. Any thread may submit.
class RANKBIND_API Scheduler {
 public:
  explicit Scheduler(const SchedulerConfig& config = {});
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  /// Finishes the tasks that were submitted.
  ~Scheduler();

  /// The task gets its device's ordinal, to give to cudaSetDevice. The future has what it throws.
  /// Throws SchedulerFull if every device is full or has failed.
  std::future<void> submit(std::function<void(int device)> task, const TaskOptions& options = {});

  /// Until no task is pending. A task must not call it.
  void wait();

  [[nodiscard]] std::vector<DeviceStats> stats() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace rankbind
