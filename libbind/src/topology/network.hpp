#pragma once

#include <string>
#include <vector>

#include "rankbind/topology.hpp"

namespace rankbind {

/// Reads this machine's IP interfaces: sets `ip_interface`, and adds the virtual ones as NICs.
void add_ip_interfaces(Topology& topology);

/// Reads which ports and interfaces of this machine's NICs are up now.
void read_nic_state(std::vector<Nic>& nics);

}  // namespace rankbind
