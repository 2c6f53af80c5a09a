#include "discover/network.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>

#include "base/environment.hpp"
#include "base/lists.hpp"
#include "discover/drivers.hpp"
#include "os/files.hpp"
#include "os/processes.hpp"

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

/// The address may be on a bond, VLAN or macvlan above the port. Each gives the port a GID.
bool port_has_address(const std::string& port) {
  constexpr int most_gids = 64;  // Of 256 or more, filled from the start.
  for (int index = 0; index < most_gids; ++index) {
    const auto gid = read_kernel_file(fmt::format("{}/gids/{}", port, index));
    if (!gid && errno == ENOENT) break;
    if (gid && !gid->starts_with("fe80") && gid->find(":ffff:a9fe:") == gid->npos &&
        gid->find_first_not_of("0:\n") != gid->npos) {
      return true;
    }
  }
  return false;
}

void read_ports(Nic& nic, const std::string& directory, const Words& routable) {
  nic.interfaces = list_directory(directory + "/device/net");
  const bool lists_interfaces = !nic.interfaces.empty();
  std::erase_if(nic.interfaces, [&](const auto& name) { return !contains(routable, name); });

  const auto file = [&](int port, const char* name) {
    return fmt::format("{}/ports/{}{}", directory, port, name);
  };
  auto numbers = list_numbers(directory + "/ports");
  if (numbers.empty()) return;
  std::erase_if(numbers, [&](int port) {
    const auto state = read_kernel_file(file(port, "/state"));
    return state && !state->starts_with("4:");
  });
  nic.active_ports = numbers;
  const auto ports_where = [&](auto test) {
    std::vector<int> ports;
    std::ranges::copy_if(numbers, std::back_inserter(ports), test);
    return ports;
  };
  const auto with_layer = [&](const char* layer) {
    return ports_where(
        [&](int port) { return trim(kernel_text(file(port, "/link_layer"))) == layer; });
  };
  std::vector<int> fit = with_layer("InfiniBand");
  if (!fit.empty()) nic.fabric = Fabric::infiniband;
  if (fit.empty() && !with_layer("Ethernet").empty()) nic.fabric = Fabric::ethernet;

  nic.has_address.reset();
  if (nic.fabric == Fabric::ethernet && !numbers.empty()) {
    // With one port, the interface's address says it all.
    if (nic.interfaces.empty() || numbers.size() > 1) {
      fit = ports_where([&](int port) { return port_has_address(file(port, "")); });
    }
    if (!nic.interfaces.empty() || !fit.empty()) {
      nic.has_address = true;
    } else if (lists_interfaces || path_exists(file(numbers[0], "/gids"))) {
      nic.has_address = false;
    }
  }
  nic.unfit_ports = ports_where([&](int port) { return !fit.empty() && !contains(fit, port); });
}

bool is_open_device(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISCHR(status.st_mode) && may_open(path);
}

/// Each RDMA device's file in /dev/infiniband. Nothing if sysfs does not say.
std::optional<std::map<std::string, std::string>> read_verbs_files() {
  const std::string directory = "/sys/class/infiniband_verbs";
  std::map<std::string, std::string> files;
  for (const auto& name : list_directory(directory)) {
    const auto device = read_kernel_file(fmt::format("{}/{}/ibdev", directory, name));
    if (device) files.emplace(trim(*device), "/dev/infiniband/" + name);
  }
  return !files.empty() || path_exists(directory) ? std::optional(files) : std::nullopt;
}

/// The release of the UCX on PATH, if it is from before EFA came in 1.19. Otherwise empty.
std::string ucx_without_efa() {
  const std::string text = command_output({"ucx_info", "-v"});
  const auto start = lower_case(text).find("version");
  const auto digits = text.find_first_of("0123456789", start);
  if (digits == text.npos) return "";
  const std::string release = text.substr(digits, text.find_first_of(" \n", digits) - digits);
  const auto parts = split(release, '.');
  const bool is_old =
      parts.size() > 1 && parts[0] == "1" && parse_integer(parts[1]).value_or(19) < 19;
  return is_old ? release : "";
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

Interfaces usable_interfaces() {
  Interfaces names;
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
    const std::string_view name = entry->ifa_name;
    if (name.find(':') != name.npos) continue;  // UCX does not see an alias's address.
    append_unique(names.usable, name);
    constexpr std::uint32_t link_local = 0xa9fe;
    const auto& version_4 = reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr;
    if (family == AF_INET6 || ntohl(version_4.s_addr) >> 16 != link_local) {
      append_unique(names.routable, name);
    }
  }
  std::ranges::stable_sort(names.usable, {}, [&](const auto& name) {
    return std::pair(name == "lo", !contains(names.routable, name));
  });
  return names;
}

void add_ip_interfaces(Topology& topology, const Interfaces& interfaces,
                       const Environment& environment) {
  const Words& usable = interfaces.usable;
  if (usable.empty()) return;
  Words choices = usable;
  std::ranges::stable_partition(
      choices, [route = default_route_interface()](const auto& name) { return name == route; });
  // From 1.16, UCX passes over bridges unless it is told not to.
  const bool takes_bridges =
      lower_case(value_of(environment, "UCX_TCP_BRIDGE_ENABLE")).starts_with('y');
  const auto chosen = std::ranges::find_if(choices, [&](const auto& name) {
    return takes_bridges || !path_exists(fmt::format("/sys/class/net/{}/bridge", name));
  });
  topology.ip_interface = chosen != choices.end() ? *chosen : "lo";
  for (const auto& name : usable) {
    if (std::ranges::find(topology.nics, name, &Nic::name) != topology.nics.end()) continue;
    Nic& nic = topology.nics.emplace_back();
    nic.name = name;
    nic.kind = NicKind::ethernet;
    nic.active_ports = {1};
    nic.locality.cpus = topology.cpus;
  }
}

void read_rdma_state(std::vector<Nic>& nics, const Interfaces& interfaces) {
  if (std::ranges::count(nics, NicKind::rdma, &Nic::kind) == 0) return;
  const auto verbs_files = read_verbs_files();
  std::optional<std::string> old_ucx;
  for (Nic& nic : nics) {
    const std::string directory = "/sys/class/infiniband/" + nic.name;
    if (nic.kind != NicKind::rdma || !path_exists(directory)) continue;
    read_ports(nic, directory, interfaces.routable);
    const std::string type = kernel_text(directory + "/node_type");
    if (type.find("unspecified") != type.npos) nic.fabric = Fabric::efa;
    if (nic.fabric == Fabric::efa && !old_ucx) old_ucx = ucx_without_efa();

    nic.obstacle.clear();
    nic.libfabric_only = false;
    if (verbs_files && !verbs_files->contains(nic.name)) {
      nic.obstacle = "it has no uverbs device";
    } else if (verbs_files && !is_open_device(verbs_files->at(nic.name))) {
      nic.obstacle = "its file in /dev/infiniband is missing or forbidden";
    } else if (nic.name.starts_with("smi")) {
      // Only netlink gives a device's type, but this is the name that they are made with.
      nic.obstacle = "it is a subnet management device";
    } else if (type.find("RNIC") != type.npos) {
      nic.obstacle = "UCX does not use iWARP";
      nic.libfabric_only = true;
    } else if (nic.fabric == Fabric::efa && !old_ucx->empty()) {
      nic.obstacle =
          fmt::format("UCX {} does not use EFA, which came in 1.19", printable(*old_ucx));
      nic.libfabric_only = true;
    }
  }
}

void read_nic_state(std::vector<Nic>& nics, const Interfaces& interfaces) {
  read_rdma_state(nics, interfaces);
  for (Nic& nic : nics) {
    switch (nic.kind) {
      case NicKind::rdma: break;
      case NicKind::slingshot: read_slingshot_state(nic); break;
      case NicKind::ethernet:
        nic.active_ports =
            contains(interfaces.usable, nic.name) ? std::vector{1} : std::vector<int>{};
    }
  }
}

}  // namespace rankbind
