#pragma once

#include "plan/cpu_layout.hpp"
#include "rankbind/environment.hpp"

// What OpenMP's variables will do to a process's threads, by the rules of GCC's and LLVM's
// runtimes.
namespace rankbind {

struct OpenMpPinning {
  /// The variables that ask for it.
  std::vector<std::string> variables;
  /// The CPUs on which the threads end up, all together.
  CpuSet cpus;
  int threads = 0;
};

/// For a process that starts on `cpus`. OMP_* and GOMP_* come first, and KMP_AFFINITY next, as only
/// LLVM's and Intel's runtimes read that. Empty if none of them pins.
std::vector<OpenMpPinning> openmp_pinning(const Topology& topology, const Environment& environment,
                                          const CpuSet& cpus);

struct OpenMpFault {
  /// Threads leave the process's CPUs, or outnumber the CPUs that they keep. Otherwise they only
  /// share cores that they need not.
  bool is_severe = false;
  std::string cause;
  std::string fix;
};

std::optional<OpenMpFault> openmp_fault(const Topology& topology, const Environment& environment,
                                        const CpuSet& cpus);

/// Whether any of those variables is set. It is quicker to ask than the others.
bool mentions_openmp_pinning(const Environment& environment);

}  // namespace rankbind
