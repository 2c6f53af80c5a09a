#pragma once

#include <sys/types.h>

#include <vector>

namespace rankbind {

struct Descendant {
  pid_t pid = 0;
  pid_t group = 0;
};

/// Every process below this one. As a subreaper we keep even those whose parents have died.
std::vector<Descendant> find_descendants();

/// Kills every process below this one, and waits until all are gone.
void kill_descendants();

}  // namespace rankbind
