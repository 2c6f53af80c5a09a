#pragma once

#include <optional>
#include <string>

#include "check/report.hpp"
#include "model/launchers.hpp"
#include "plan/gpu_choice.hpp"

// The causes and fixes that several checks give.
namespace rankbind {

/// A command that would start the process with the right binding.
std::string relaunch_command(const RankGpus& gpus, const std::optional<Membership>& member);

/// The likely reason why a launcher's rank has the CPUs that it has.
std::string blame_launcher(const Membership& member, const Environment& environment);

/// The verdict on memory where the system forbids a policy.
Check memory_forbidden(std::string expected);

/// The likely cause and fix, if OpenMP is set to pin the main thread.
std::optional<Check> blame_openmp(Check check, const Environment& environment);

}  // namespace rankbind
