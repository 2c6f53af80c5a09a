#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <string>
#include <vector>

#include "rankbind/plan.hpp"

namespace rankbind {

/// A process to start.
struct Child {
  /// The file to run, already found on PATH.
  std::string path;
  std::vector<std::string> arguments;
  Environment environment;
  /// Ours, and the number that the child has it under. Others pass on unless close-on-exec.
  struct Descriptor {
    int ours;
    int theirs;
  };
  std::vector<Descriptor> descriptors;
  /// The process group to join, or 0 for a new one.
  pid_t group = 0;
};

/// Starts a child with this thread's binding, no signal blocked, and the given descriptor limit.
/// It is killed if this thread dies. Throws if it cannot start, with status 126 or 127 if exec
/// fails.
pid_t spawn(const Child& child, const rlimit& descriptor_limit);

/// Replaces this process. Only the path, arguments and environment apply.
[[noreturn]] void exec(const Child& child);

}  // namespace rankbind
