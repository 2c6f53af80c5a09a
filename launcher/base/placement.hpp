#pragma once

#include <filesystem>
#include <span>

#include "base/text.hpp"
#include "discover/discover.hpp"
#include "model/slurm_job.hpp"

namespace rankbind {

/// Which machine to place ranks on, and how.
struct Placement {
  /// What this process's environment says, before any option is read.
  static Placement from_environment();

  /// This machine, for binding.
  [[nodiscard]] Machine discover() const;
  /// The machine in the topology file, which may be another; without a file, this one.
  [[nodiscard]] Topology describe() const;

  /// The request for ranks on this node. In a Slurm job of this one node, it follows the job's
  /// tasks and their GPUs wherever the user has not said otherwise.
  [[nodiscard]] Request request_on(const Topology& topology) const;

  /// The GPUs for each rank that the job's --gpus-per-task implies, or 0 if it does not apply.
  [[nodiscard]] int gpus_per_task_in(const slurm::Job& job) const;

  /// Whether neighbouring ranks should share a GPU, as the job's --ntasks-per-gpu has them do.
  [[nodiscard]] bool maps_in_blocks_in(const slurm::Job& job) const;

  /// What programs inherit. It names the topology file, so that they see the same machine.
  [[nodiscard]] Environment environment_for_programs() const;

  /// Under --strict, throws if anything about these ranks is degraded or unavailable.
  /// Otherwise it only warns. `on_this_machine` also asks the kernel what it allows.
  void enforce(Words warnings, std::span<const RankPlan> ranks, bool on_this_machine) const;

  Request request;
  std::filesystem::path topology_file;
  bool no_cache = false;
  bool strict = false;
  /// NVML will be opened anyway, so discovery may ask it too.
  bool needs_sensors = false;
  /// The user gave --gpus-per-rank, or --map.
  bool states_gpus_per_rank = false;
  bool states_mapping = false;
  /// The file that `request.fixed_ranks` came from.
  std::filesystem::path plan_file;
  /// Which settings file set what, in words.
  Words settings_in_force;
};

}  // namespace rankbind
