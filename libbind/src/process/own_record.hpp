#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "rankbind/environment.hpp"

// /proc shows the variables that a process started with. One that binds itself later keeps a record
// in a memory file, which `check` finds among its descriptors, and among those of its forks.
namespace rankbind {

struct OwnRecord {
  /// As the binding left it.
  Environment environment;
  /// The anonymous memory that the process had already, and which lies wherever it did.
  std::uint64_t bytes_before = 0;
};

/// Replaces this process's record, where the system allows one.
void publish_own_record();

/// The record behind a link in /proc/PID/fd, if its target is one.
std::optional<OwnRecord> read_own_record(const std::string& link, std::string_view target);

}  // namespace rankbind
