#pragma once

#include "rankbind/plan.hpp"

// What Slurm's variables say about the step that this process is in.
namespace rankbind::slurm {

inline constexpr int max_nodes = 1 << 20;

/// Whether srun started this as a task. Batch and salloc shells have SLURM_PROCID too.
bool is_task(const Environment& environment);

/// The nodes of the allocation that this process is in, or 0 outside one.
int allocated_nodes(const Environment& environment);

/// Expands a count for each node: "2(x3),1" is 2,2,2,1. Throws InputError if it is malformed.
std::vector<int> expand_counts(std::string_view name, std::string_view list);

std::optional<int> tasks_on_node(const Environment& environment);

/// The CPUs of all the step's tasks on this node, if Slurm bound them.
std::optional<CpuSet> step_cpus(const Environment& environment, int tasks);

/// Slurm's node-wide numbers for the step's GPUs on this node, or under --gpus-per-task for the
/// task's alone. Empty if it does not say.
IdSet step_gpus(const Environment& environment);

/// The same for the job's GPUs on the node of its batch script, wherever this process is.
IdSet batch_node_gpus(const Environment& environment);

/// How many GPUs the whole step has on this node, or 0 if Slurm does not say.
int step_gpu_count(const Environment& environment);

/// The GPUs in a variable or field such as "cpu=2,gres/gpu:a100=2", or 0.
int gpus_in(std::string_view resources);

/// What --gpus-per-task says, as far as a variable tells. Otherwise 0.
int gpus_per_task(const Environment& environment);

/// The first host in a list such as "n[07-09,12],m1".
std::string first_host(std::string_view list);

}  // namespace rankbind::slurm
