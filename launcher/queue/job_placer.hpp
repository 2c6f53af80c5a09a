#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "lease/gpu_pool.hpp"
#include "model/queries.hpp"
#include "scheduler/device_chooser.hpp"
#include "supervise/event_loop.hpp"

namespace rankbind {

struct SeatingOptions {
  std::optional<int> gpus_per_job;
  int jobs_per_gpu = 1;
  /// Bytes that must be free for each job.
  std::uint64_t gpu_memory = 0;
  Strategy strategy = Strategy::round_robin;
  bool cores_given = false;
};

/// Where one job runs.
struct Place {
  std::vector<int> devices;
  /// Which of each device's seats it has.
  int seat = 0;
  const RankPlan* plan = nullptr;
};

/// The places in which a queue's jobs run, and the leases on them. A device is a GPU with
/// `jobs_per_gpu` seats, or for jobs without GPUs a share of the cores with one.
class Seating {
 public:
  /// Throws InputError if no job could ever run.
  Seating(Topology topology, Request request, const SeatingOptions& options);

  /// A place for one more job, if there is one now. Throws Error if there never will be.
  std::optional<Place> take();
  void give_back(const Place& place, Clock::duration used);
  /// No job is waiting any more, so others may have the GPUs that we were in line for.
  void leave_line();

  /// Whether `take` failed for a reason that can end while none of our jobs does.
  [[nodiscard]] bool blocked_by_others() const { return blocked_by_others_; }
  /// A plan for each seat, for their warnings.
  [[nodiscard]] std::vector<RankPlan> all_plans();
  /// Faults that have appeared since the last call.
  std::vector<std::string> news() { return std::exchange(news_, {}); }

  [[nodiscard]] const Topology& topology() const { return pool_.topology(); }
  [[nodiscard]] int devices() const { return static_cast<int>(states_.size()); }
  [[nodiscard]] int jobs_at_once() const { return devices() / team_size() * seats_; }
  /// "GPU 3", or "CPUs 0-3".
  [[nodiscard]] std::string name_of(int device) const;
  /// For how long the device has had at least one job.
  [[nodiscard]] Clock::duration busy_time(int device) const;

 private:
  struct DeviceState {
    std::vector<bool> taken;
    int jobs = 0;
    bool failed = false;
    std::uint64_t free_without_us = 0;
    Clock::duration busy{};
    Clock::time_point busy_since;
  };

  [[nodiscard]] int team_size() const { return std::max(gpus_per_job_, 1); }
  void plan_cpu_shares();
  void check_gpus() const;
  const RankPlan& plan_for(const std::vector<int>& devices, int seat);
  std::vector<Candidate> candidates();
  std::optional<Place> lease(const std::vector<Candidate>& open);

  Request request_;
  SeatingOptions options_;
  GpuPool pool_;
  int gpus_per_job_;
  int seats_ = 1;
  /// The GPUs among which the cores are divided.
  Gpus busy_gpus_;
  std::vector<GpuLock> locks_;
  std::vector<DeviceState> states_;
  std::optional<DeviceChooser> chooser_;
  std::map<std::pair<std::vector<int>, int>, RankPlan> plans_;
  std::vector<std::string> news_;
  bool blocked_by_others_ = false;
};

}  // namespace rankbind
