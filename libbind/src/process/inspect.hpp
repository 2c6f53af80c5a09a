#pragma once

#include "model/observation.hpp"

// Reads other processes from /proc, and changes nothing about them.
namespace rankbind {

/// Throws InputError if one of them does not exist.
std::vector<Observation> inspect(const std::vector<pid_t>& pids);

struct NodeProcesses {
  /// One for each rank of a launcher, and each other process that has a GPU open or masked.
  std::vector<Observation> processes;
  /// The processes of which we may not even tell that.
  std::vector<pid_t> unreadable;
};

NodeProcesses inspect_all();

}  // namespace rankbind
