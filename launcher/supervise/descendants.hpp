#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace rankbind {

struct Descendant {
  pid_t pid = 0;
  pid_t group = 0;
  /// It is running, or waiting for a disk.
  bool busy = false;

  bool operator==(const Descendant&) const = default;
};

/// Every process below this one. As a subreaper we keep even those whose parents have died.
std::vector<Descendant> find_descendants();

/// Those that are in the group, or have `mark` ("NAME=value") in their environment.
std::vector<Descendant> find_marked_descendants(pid_t group, const std::string& mark);

/// This thread's children, adopted ones included. Nothing if the kernel does not list them.
std::optional<int> count_children();

/// Kills every process below this one, and waits until all are gone.
void kill_descendants();

}  // namespace rankbind
