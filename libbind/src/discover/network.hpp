#pragma once

#include "base/text.hpp"
#include "rankbind/topology.hpp"

namespace rankbind {

/// The interfaces that can carry TCP: up, with a carrier and an address. Loopback is last.
Words usable_interfaces();

/// Sets `ip_interface` to one of those, and adds the virtual ones as NICs.
void add_ip_interfaces(Topology& topology, const Words& usable);

/// Reads which ports and interfaces of this machine's NICs are up now.
void read_nic_state(std::vector<Nic>& nics, const Words& usable);

}  // namespace rankbind
