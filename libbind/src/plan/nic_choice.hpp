#pragma once

#include "base/text.hpp"
#include "model/queries.hpp"

namespace rankbind {

using Nics = std::vector<const Nic*>;

struct NicCandidates {
  Nics nics;
  /// Which NICs were passed over, and why.
  std::vector<std::string> reasons;
};

struct NicRequest {
  /// Names or globs. With none, the fast RDMA and Slingshot NICs of one fabric.
  Words patterns;
  /// The program uses libfabric, which takes some devices that UCX does not.
  bool libfabric = false;
  /// The fabric to take if it has candidates, whatever its bandwidth.
  std::optional<Fabric> fabric;
};

/// The NICs that this process can use. Throws InputError for a pattern that matches none of those.
NicCandidates candidate_nics(const Topology& topology, const NicRequest& request);

/// Whether it is a RoCE device without an IP address, on a node where another has one.
bool lacks_address(const Topology& topology, const Nic& nic);

struct NearestNics {
  Nics nics;
  Closeness closeness = Closeness::anywhere;
};

/// All the candidates that are nearest to a place.
NearestNics nearest_nics(const Topology& topology, const Nics& candidates, const Locality& place);

/// Gives each user its nearest NICs. Users with the same ones divide them evenly, in order. None is
/// shared while an equally near one is idle.
std::vector<NearestNics> assign_nics(const Topology& topology, const Nics& candidates,
                                     const std::vector<const Locality*>& users);

std::vector<std::string> names_of(const Nics& nics);

}  // namespace rankbind
