#pragma once

#include "model/queries.hpp"

namespace rankbind {

using Nics = std::vector<const Nic*>;

struct NicCandidates {
  Nics nics;
  /// Which NICs were passed over, and why.
  std::vector<std::string> reasons;
};

/// The NICs that are up and match `patterns`; with no patterns, the fast RDMA and Slingshot ones.
/// Throws InputError for a pattern that matches no NIC that is up.
NicCandidates candidate_nics(const Topology& topology, const std::vector<std::string>& patterns);

struct NearestNics {
  Nics nics;
  Closeness closeness = Closeness::anywhere;
};

/// All the candidates that are nearest to a place.
NearestNics nearest_nics(const Topology& topology, const Nics& candidates, const Locality& place);

/// Gives each user its nearest NICs. Users with the same ones divide them evenly, in order.
std::vector<NearestNics> assign_nics(const Topology& topology, const Nics& candidates,
                                     const std::vector<const Locality*>& users);

std::vector<std::string> names_of(const Nics& nics);

}  // namespace rankbind
