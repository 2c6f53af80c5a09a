#pragma once

#include "check/examine.hpp"
#include "check/merge.hpp"
#include "run/run.hpp"

// The ways of gathering an audit.
namespace rankbind {

Record audit_self(const Placement& placement, const CheckCriteria& criteria);

/// These processes, or with none, every rank and GPU process of the node.
Audit audit_running(const Placement& placement, const CheckCriteria& criteria,
                    const std::vector<pid_t>& pids);

/// The lines of a whole job, from files or, for "-" or none, from stdin.
Audit audit_lines(const Words& paths);

/// Launches `options.command`, which must print `check --json` lines. Throws Failure if the launch
/// does, or if a probe ends in another way than by a verdict.
Audit audit_probes(RunOptions options);

}  // namespace rankbind
