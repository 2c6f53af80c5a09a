#pragma once

#include "model/slurm_job.hpp"

// What Slurm's variables leave open. Each answer but the last costs a call to the controller, so a
// rank asks only where it could otherwise be wrong.
namespace rankbind::slurm {

/// The record of this process's job. Nothing if scontrol is missing or does not answer.
std::optional<Job> ask_for_job(const Environment& environment, bool all_components = false);

/// What --gpus-per-task was for this task's step, or 0.
int ask_for_gpus_per_task(const Environment& environment);

/// Whether Slurm hands out the node's GPUs. Some sites give whole nodes, and do not list them.
bool ask_if_gpus_are_managed(const std::string& node);

/// The site's MpiDefault, or "none".
std::string ask_for_default_mpi();

/// Removes the variables of the step from which this batch or salloc job was submitted. They would
/// make its script pass for a task.
void forget_submitting_step(Environment& environment);

}  // namespace rankbind::slurm
