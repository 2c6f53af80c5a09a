#pragma once

#include <functional>

#include "check/cuda.hpp"
#include "check/expected_file.hpp"
#include "check/record.hpp"
#include "model/observation.hpp"

namespace rankbind {

/// What to hold a process to. By default: its own plan, or else the topology.
struct CheckCriteria {
  std::optional<int> gpu_id;
  Expectations file;
  /// If set, it is asked what the process's ordinal opens.
  std::function<CudaAnswer(int ordinal)> ask_cuda;
};

/// Audits one process, apart from its neighbours. Pure. Throws InputError if the standard does not
/// fit it, or if its variables make no sense.
Record examine(const Topology& node, const Process& process, const CheckCriteria& criteria);

/// The record of a process that could not be audited. It is not ok.
Record unexamined(const Process& process, const std::string& reason);

}  // namespace rankbind
