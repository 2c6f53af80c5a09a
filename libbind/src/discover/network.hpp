#pragma once

#include "base/text.hpp"
#include "rankbind/environment.hpp"
#include "rankbind/topology.hpp"

namespace rankbind {

/// The interfaces that can carry TCP: up, with a carrier and an address. Loopback is last.
Words usable_interfaces();

/// Sets `ip_interface` to one of those, and adds the virtual ones as NICs.
void add_ip_interfaces(Topology& topology, const Words& usable, const Environment& environment);

/// Reads which ports and interfaces of this machine's NICs are up now, and which this process can
/// use. What sysfs does not tell stays as it was.
void read_nic_state(std::vector<Nic>& nics, const Words& usable);

/// The same for RDMA devices alone. It suits a topology file, whose interfaces may not be here.
void read_rdma_state(std::vector<Nic>& nics, const Words& usable);

}  // namespace rankbind
