#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

namespace rankbind {

struct Descendant {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t group = 0;
  /// It is running, or waiting for a disk.
  bool busy = false;

  bool operator==(const Descendant&) const = default;
};

/// Every process below this one. As a subreaper we keep even those whose parents have died.
std::vector<Descendant> find_descendants();

/// This thread's children, adopted ones included. Nothing if the kernel does not list them.
std::optional<int> count_children();

/// Kills every process below this one, and waits until all are gone.
void kill_descendants();

}  // namespace rankbind
