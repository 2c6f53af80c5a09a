#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "supervise/spawn.hpp"

namespace rankbind {

/// What one line of a job file asks for.
class JobCommand {
 public:
  /// With a template, the line is the value of its {}, or else its last argument.
  JobCommand(const std::optional<std::string>& command_template, std::string line);

  /// The job as the journal knows it: with its value in place, but not its GPUs or its number.
  [[nodiscard]] std::string text() const;

  /// Sets the child's program and arguments. Its environment must be set already.
  void fill(Child& child, std::string_view gpus, std::int64_t number) const;

 private:
  std::string script_;
  std::optional<std::string> value_;
};

}  // namespace rankbind
