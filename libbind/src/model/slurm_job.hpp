#pragma once

#include "base/text.hpp"
#include "rankbind/plan.hpp"

// What Slurm granted a job. Its variables may be left over from the submitting shell, and they
// describe only one node, so Slurm's own record is the better source.
namespace rankbind::slurm {

struct JobNode {
  /// Empty if only the variables are known.
  std::string name;
  /// 0 if it is not known.
  int cpus = 0;
  int gpu_count = 0;
  /// Slurm's node-wide numbers for those GPUs.
  IdSet gpus;
  /// How many of the job's tasks Slurm made room for here, or 0 if it is not known.
  int tasks = 0;
  /// How many GPUs it has of each type that the job asked for. A step may name no other type.
  std::map<std::string, int> gpu_types;
};

struct Job {
  std::vector<JobNode> nodes;
  int tasks = 0;
  /// Each is 0 unless the job asked for it.
  int tasks_per_node = 0;
  int cpus_per_task = 0;
  int gpus_per_task = 0;
  int tasks_per_gpu = 0;
  /// It has shards or MPS shares, and so uses GPUs that `nodes` does not list.
  bool shares_gpus = false;

  /// One task for each node usually means one launcher for each node, not one rank.
  [[nodiscard]] bool tasks_are_ranks() const { return tasks > std::ssize(nodes); }
};

/// This process's job in the output of `scontrol show job -d`, or nothing if it is not there.
/// With `all_components`, its nodes are those of all the parts of a heterogeneous job.
std::optional<Job> parse_job(std::string_view record, const Environment& environment,
                             bool all_components = false);

/// What the variables say of the job, taking every node to have this one's GPUs.
Job job_from_variables(const Environment& environment);

/// The value in the line of scontrol's output that starts with "KEY=" or "KEY = ". Users' text in
/// other lines cannot pass for it.
std::string_view leading_field(std::string_view output, std::string_view key);

}  // namespace rankbind::slurm
