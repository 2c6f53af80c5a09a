#include "rankbind/scheduler.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "lease/gpu_pool.hpp"
#include "process/apply.hpp"
#include "process/bind_history.hpp"
#include "scheduler/device_chooser.hpp"
#include "scheduler/device_order.hpp"

namespace rankbind {

class Scheduler::State {
 public:
  State(const SchedulerConfig& config, const Topology& topology)
      : config_(config),
        environment_(environment_in_runtime_order(topology)),
        pool_(topology, environment_),
        plans_(plan_devices()),
        devices_(plans_.size()),
        chooser_(config, length(plans_)) {
    if (!config_.async_execution) return;
    // A thread inherits its binding, so a failure to bind is thrown from here.
    const SavedBinding callers;
    for (int device = 0; device < length(plans_); ++device) {
      bind_thread(plans_[device]);
      workers_.emplace_back([this, device](const std::stop_token& stop) { work(stop, device); });
    }
  }

  std::future<void> submit(std::function<void(int)> body, const TaskOptions& options) {
    Task task{std::packaged_task<void(int)>(std::move(body)), options.memory_mb};
    auto future = task.body.get_future();
    std::unique_lock lock(mutex_);
    const int device = chooser_.choose(candidates(options.memory_mb), options.key);
    ++devices_[device].pending;
    devices_[device].memory_mb += options.memory_mb;
    if (config_.async_execution) {
      devices_[device].queue.push_back(std::move(task));
      changed_.notify_all();
    } else {
      run(std::move(task), device, lock);
    }
    return future;
  }

  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] {
      return std::ranges::all_of(devices_, [](auto& one) { return one.pending == 0; });
    });
  }

  std::vector<DeviceStats> stats() {
    const std::lock_guard lock(mutex_);
    std::vector<DeviceStats> all(devices_.size());
    for (int device = 0; device < length(all); ++device) {
      all[device] = chooser_.history(device);
      all[device].pending = devices_[device].pending;
    }
    return all;
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Task {
    std::packaged_task<void(int)> body;
    int memory_mb = 0;
  };
  struct DeviceState {
    std::deque<Task> queue;
    int pending = 0;
    std::int64_t memory_mb = 0;
    GpuStatus status{.slots = 1};
  };

  [[nodiscard]] std::vector<RankPlan> plan_devices() const {
    check_config(config_);
    if (pool_.size() > 0 && config_.num_devices > pool_.size()) {
      reject("num_devices is {}, but this process has {}", config_.num_devices,
             count_of(pool_.size(), "GPU"));
    }
    // The mask stays, so each plan's device is the ordinal within it.
    Request request{.visible = Visibility::keep, .pool = own_pool(), .environment = environment_};
    if (config_.num_devices > 0) request.ranks = config_.num_devices;
    return plan(pool_.topology(), request).ranks;
  }

  void sample_if_stale() {
    const auto now = Clock::now();
    if (sampled_ &&
        now - *sampled_ < std::chrono::milliseconds(config_.utilization_sample_interval_ms)) {
      return;
    }
    sampled_ = now;
    for (int device = 0; device < std::min(length(devices_), pool_.size()); ++device) {
      devices_[device].status = pool_.sense(device);
    }
  }

  std::vector<Candidate> candidates(int memory_mb) {
    const int budget = config_.device_memory_budget_mb;
    if (memory_mb < 0 || (budget > 0 && memory_mb > budget)) {
      reject("a task's memory_mb must be from 0 to the device budget of {}, not {}", budget,
             memory_mb);
    }
    sample_if_stale();
    std::vector<Candidate> open;
    int failed = 0;
    for (int device = 0; device < length(devices_); ++device) {
      const DeviceState& one = devices_[device];
      failed += one.status.failed() ? 1 : 0;
      if (one.status.failed() || one.pending >= config_.max_queue_depth) continue;
      if (budget > 0 && one.memory_mb + memory_mb > budget) continue;
      Candidate& candidate = open.emplace_back(Candidate{device, one.pending, one.status.slots});
      if (one.status.utilization) candidate.utilization = *one.status.utilization / 100.0;
    }
    if (open.empty()) {
      throw SchedulerFull(fmt::format("no device can take the task: {} full, {} failed",
                                      length(devices_) - failed, failed));
    }
    return open;
  }

  void run(Task task, int device, std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    const auto start = Clock::now();
    // What it holds is destroyed outside the lock too.
    std::exchange(task.body, {})(plans_[device].device.value_or(device));
    const std::chrono::duration<double> took = Clock::now() - start;
    lock.lock();
    chooser_.record(device, took.count());
    --devices_[device].pending;
    devices_[device].memory_mb -= task.memory_mb;
    changed_.notify_all();
  }

  void work(const std::stop_token& stop, int device) {
    std::unique_lock lock(mutex_);
    auto& queue = devices_[device].queue;
    while (changed_.wait(lock, stop, [&] { return !queue.empty(); })) {
      Task task = std::move(queue.front());
      queue.pop_front();
      run(std::move(task), device, lock);
    }
  }

  const SchedulerConfig config_;
  const Environment environment_;
  const GpuPool pool_;
  const std::vector<RankPlan> plans_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<DeviceState> devices_;
  DeviceChooser chooser_;
  std::optional<Clock::time_point> sampled_;
  std::vector<std::jthread> workers_;  // Last, so that they end first.
};

Scheduler::Scheduler(const SchedulerConfig& config)
    : state_(std::make_unique<State>(config, discover())) {}

Scheduler::~Scheduler() { wait(); }

std::future<void> Scheduler::submit(std::function<void(int)> task, const TaskOptions& options) {
  return state_->submit(std::move(task), options);
}

void Scheduler::wait() { state_->wait(); }

std::vector<DeviceStats> Scheduler::stats() const { return state_->stats(); }

}  // namespace rankbind
