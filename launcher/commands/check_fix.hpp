#pragma once

#include "commands/check_sources.hpp"

namespace rankbind {

struct FixOptions {
  bool dry_run = false;
  /// stdout is for JSON, so the account of what is done goes to stderr.
  bool json = false;
};

/// Rebinds those of the running processes that need it, and says what it does. With no `pids`, it
/// takes all of this user's ranks and GPU processes. Returns `pids`, with its ranks in place of any
/// launcher or script.
std::vector<pid_t> fix_running(const Placement& placement, const CheckCriteria& criteria,
                               std::vector<pid_t> pids, const FixOptions& options);

}  // namespace rankbind
