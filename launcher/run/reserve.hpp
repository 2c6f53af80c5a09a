#pragma once

#include "lease/leases.hpp"
#include "model/launchers.hpp"

namespace rankbind {

/// A plan whose GPUs are leased for as long as it lasts.
struct Reservation {
  Plan plan;
  std::optional<Leases> leases;
};

/// Waits until the request's ranks can have GPUs to themselves, and plans them on those GPUs' own
/// cores. The request's pool is this process's affinity. A dry run does not wait.
Reservation reserve(const Topology& topology, Request request,
                    const std::optional<Membership>& task, bool dry_run);

}  // namespace rankbind
