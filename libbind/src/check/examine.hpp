#pragma once

#include "check/expectation.hpp"
#include "check/expected_file.hpp"
#include "check/record.hpp"

namespace rankbind {

/// What to hold a process to. By default: its own plan, or else the topology.
struct CheckCriteria {
  std::optional<int> gpu_id;
  std::optional<ExpectedFile> file;
  /// If set, it is asked what the process's ordinal opens.
  std::function<CudaAnswer(int ordinal)> ask_cuda;
};

/// What the criteria hold this process to. Throws InputError if they do not fit it.
Expectation choose_expectation(const Observation& seen, const CheckCriteria& criteria);

/// Another process's cpuset and network namespace need not be ours.
Topology as_seen_by(const Inspection& process, Topology node);

/// Audits one process, apart from its neighbours. Throws InputError if the criteria do not fit
/// it, or if its variables make no sense.
Record examine(const Topology& node, Observation seen, const CheckCriteria& criteria);

/// The record of a process that could not be audited. It is not ok.
Record unexamined(const Observation& seen, const std::string& reason);

}  // namespace rankbind
