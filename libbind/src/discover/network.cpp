#include "discover/network.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <memory>

#include "base/lists.hpp"
#include "os/files.hpp"

namespace rankbind {
namespace {

std::string default_route_interface() {
  const std::string routes = kernel_text("/proc/net/route");
  for (const auto line : split(routes, '\n')) {
    const auto fields = split(line, '\t');
    if (fields.size() > 1 && fields[1] == "00000000") return std::string(fields[0]);
  }
  return "";
}

void read_rdma_state(Nic& nic, const Words& usable) {
  const std::string ports = fmt::format("/sys/class/infiniband/{}/ports", nic.name);
  const auto numbers = list_directory(ports);
  if (!numbers.empty()) nic.active_ports.clear();
  for (const auto& number : numbers) {
    const auto state = read_kernel_file(fmt::format("{}/{}/state", ports, number));
    const auto port = parse_integer(number);
    if (port && (!state || state->starts_with("4:"))) nic.active_ports.push_back(*port);
  }
  nic.interfaces = list_directory(fmt::format("/sys/class/infiniband/{}/device/net", nic.name));
  std::erase_if(nic.interfaces, [&](const auto& name) { return !contains(usable, name); });
}

void read_slingshot_state(Nic& nic) {
  const std::string directory = "/sys/class/net/" + nic.name;
  if (trim(kernel_text(directory + "/operstate")) == "down") {
    nic.active_ports.clear();
  }
  if (const auto names = list_directory(directory + "/device/cxi"); !names.empty()) {
    nic.cxi_name = names.front();
  }
}

}  // namespace

Words usable_interfaces() {
  Words names;
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return names;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    constexpr unsigned up = IFF_UP | IFF_RUNNING;
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if ((entry->ifa_flags & up) != up || (family != AF_INET && family != AF_INET6)) continue;
    // Every interface has a link-local IPv6 address, and UCX will not use one.
    const auto* address = reinterpret_cast<const sockaddr_in6*>(entry->ifa_addr);
    if (family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->sin6_addr)) continue;
    const std::string_view label = entry->ifa_name;
    append_unique(names, label.substr(0, label.find(':')));
  }
  std::stable_partition(names.begin(), names.end(), [](const auto& name) { return name != "lo"; });
  return names;
}

void add_ip_interfaces(Topology& topology, const Words& usable) {
  if (usable.empty()) return;
  const auto preferred = default_route_interface();
  topology.ip_interface = contains(usable, preferred) ? preferred : usable.front();
  for (const auto& name : usable) {
    if (std::ranges::find(topology.nics, name, &Nic::name) != topology.nics.end()) continue;
    Nic& nic = topology.nics.emplace_back();
    nic.name = name;
    nic.kind = NicKind::ethernet;
    nic.active_ports = {1};
    nic.locality.cpus = topology.cpus;
  }
}

void read_nic_state(std::vector<Nic>& nics, const Words& usable) {
  for (Nic& nic : nics) {
    switch (nic.kind) {
      case NicKind::rdma: read_rdma_state(nic, usable); break;
      case NicKind::slingshot: read_slingshot_state(nic); break;
      case NicKind::ethernet:
        nic.active_ports = contains(usable, nic.name) ? std::vector{1} : std::vector<int>{};
    }
  }
}

}  // namespace rankbind
