#pragma once

#include "queue/queue.hpp"

namespace rankbind {

/// Runs this node's part of the jobs under a supervisor, and returns the exit status.
int run_jobs(const QueueOptions& options, JobSource& source);

}  // namespace rankbind
