#pragma once

#include "supervise/spawn.hpp"

namespace rankbind {

/// Holds the job's number. It also marks the job's processes, whatever group they move to.
inline constexpr const char* job_variable = "RANKBIND_JOB";

/// The template, with a {} at its end if it has none. Throws InputError if that cannot work.
std::string complete_template(std::string_view text);

/// What one line of a job file asks for.
class JobCommand {
 public:
  /// With a complete template, the line is the value of its {}.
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
