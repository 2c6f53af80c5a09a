#pragma once

#include <filesystem>

#include "discover/hwloc_handle.hpp"
#include "rankbind/plan.hpp"
#include "rankbind/topology.hpp"

namespace rankbind {

inline constexpr std::string_view topology_variable = "RANKBIND_TOPOLOGY";

struct Discovery {
  /// Trusted in place of discovery, if not empty.
  std::filesystem::path file;
  /// The environment whose GPU mask will be read against the topology.
  Environment environment;
  /// GPUs will be looked up by UUID, even if that means opening NVML.
  bool needs_uuids = false;
  /// Take this vendor's GPUs, even if another has more.
  std::optional<Vendor> vendor;
  /// Nothing will be bound, so the file may describe another machine.
  bool may_be_elsewhere = false;
};

struct Machine {
  Topology topology;
  /// What it was read from.
  TreeSource tree;
};

/// `discover`, for an environment other than this process's own.
Machine discover(const Discovery& discovery);

}  // namespace rankbind
