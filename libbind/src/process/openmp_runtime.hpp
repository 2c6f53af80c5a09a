#pragma once

#include "rankbind/id_set.hpp"

namespace rankbind {

/// LLVM's and Intel's OpenMP remember the CPUs that the process had when they started, as they do
/// in `import torch`. They give those to every later thread that uses them, and to every forked
/// child. No call changes their minds, and restarting them crashes. So this filters their own calls
/// to sched_setaffinity, and keeps those within `cpus`. Returns false if the system forbids that.
[[nodiscard]] bool confine_openmp_runtime(const CpuSet& cpus);

}  // namespace rankbind
