#pragma once

#include <optional>

#include "binding/observe.hpp"
#include "binding/report.hpp"
#include "job/launchers.hpp"

// Validation is pure: it compares values, and asks the system nothing.
namespace rankbind {

/// Does a process that rankbind bound still have exactly what was planned?
Report validate(const RankPlan& plan, const Observation& seen);

/// Is any other process near the GPU that it uses?
Report validate(const Topology& topology, const Observation& seen,
                const std::optional<Membership>& member);

/// The verdict on memory where the system forbids a policy.
Check memory_forbidden(std::string expected);

/// The likely cause and fix, if OpenMP is set to pin the main thread.
std::optional<Check> blame_openmp(Check check, const Environment& environment);

}  // namespace rankbind
