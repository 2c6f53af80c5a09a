#pragma once

#include <span>

#include "rankbind/plan.hpp"
#include "wireup/pmix_library.hpp"

namespace rankbind {

pmix_proc_t process_named(const std::string& job_name, int rank);

/// Tells a running PMIx server all that Open MPI will ask of the job and of each rank.
void register_namespace(const std::string& name, std::span<const RankPlan> ranks,
                        std::span<const int> programs, const std::string& scratch);

}  // namespace rankbind
