#pragma once

#include "model/queries.hpp"
#include "plan/shares.hpp"

namespace rankbind {

/// How the node's GPUs are taken to be used, by a rank that is shown only its own and so cannot
/// tell which the other ranks have.
struct GpuOccupancy {
  /// The GPUs to treat as busy, its own included.
  Gpus busy;
  /// How many ranks each GPU has, and which of them this is.
  int ranks_per_gpu = 1;
  int place = 0;
};

/// The work of `plan`, for callers that want one rank of it. The topology must outlive it.
class Planner {
 public:
  /// Throws InputError if the request cannot be met.
  Planner(const Topology& topology, Request request);

  [[nodiscard]] Plan whole() const;
  [[nodiscard]] RankPlan one_rank(int local_rank) const;
  /// The rank takes the share of the GPUs that it sees.
  [[nodiscard]] RankPlan one_rank(int local_rank, const GpuOccupancy& occupancy) const;

  [[nodiscard]] int ranks() const { return ranks_; }
  /// The warnings that concern every rank.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void choose_pool();
  void choose_gpu_groups();
  [[nodiscard]] std::vector<Share> assign() const;
  [[nodiscard]] MaskSetting mask_for(const RankGpus& gpus) const;
  [[nodiscard]] RankPlan describe_rank(int local_rank, const Share& share,
                                       const MaskSetting& mask) const;
  void add_gpus(RankPlan& rank, const Share& share, const MaskSetting& mask) const;
  void add_cpus(RankPlan& rank, const Share& share) const;
  void add_memory(RankPlan& rank, const Share& share) const;
  void add_nics(RankPlan& rank, const Share& share) const;
  [[nodiscard]] Idle idle_after(const std::vector<Share>& shares) const;

  const Topology& topology_;
  Request request_;
  CpuLayout layout_;
  CpuSet pool_;
  std::vector<Device> devices_;
  std::vector<RankGpus> gpu_groups_;
  Nics nics_;
  int ranks_ = 0;
  std::vector<std::string> reasons_;
  std::vector<std::string> warnings_;
};

}  // namespace rankbind
