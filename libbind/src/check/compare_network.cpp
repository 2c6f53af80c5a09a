#include <algorithm>
#include <set>

#include "base/environment.hpp"
#include "base/lists.hpp"
#include "check/compare.hpp"
#include "plan/rank_environment.hpp"

namespace rankbind {
namespace {

using Entries = std::vector<std::string_view>;

const Nic* nic_of(const Topology& topology, std::string_view entry) {
  const auto nic = std::ranges::find(topology.nics, entry.substr(0, entry.find(':')), &Nic::name);
  return nic != topology.nics.end() ? &*nic : nullptr;
}

/// Each device's ports, such as ":1". One that is named without a port has an empty one.
template <typename List>
std::map<std::string_view, std::set<std::string_view>> ports_by_device(const List& entries) {
  std::map<std::string_view, std::set<std::string_view>> devices;
  for (const std::string_view entry : entries) {
    const auto colon = std::min(entry.find(':'), entry.size());
    devices[trim(entry.substr(0, colon))].insert(trim(entry.substr(colon)));
  }
  return devices;
}

/// Whether the NIC is in the list only as the IP interface that keeps TCP alive beside RDMA.
bool is_for_wire_up(const Topology& topology, const Nic& nic, const Entries& entries) {
  const auto is_rdma = [&](std::string_view entry) {
    const Nic* other = nic_of(topology, entry);
    return other != nullptr && other->kind == NicKind::rdma;
  };
  return nic.kind == NicKind::ethernet ||
         (nic.name == topology.ip_interface && std::ranges::any_of(entries, is_rdma));
}

bool names_expected_devices(const Expectation& expected, const Topology& topology,
                            const Entries& entries) {
  const bool exact = expected.match == Match::exact;
  const bool within = expected.match == Match::within;
  const auto wanted = ports_by_device(expected.network.value);
  std::size_t found = 0;
  for (auto [name, ports] : ports_by_device(entries)) {
    const auto device = wanted.find(name);
    if (device == wanted.end()) {
      const Nic* nic = nic_of(topology, name);
      if (nic != nullptr ? exact || !is_for_wire_up(topology, *nic, entries) : !within) {
        return false;
      }
      continue;
    }
    // UCX before 1.21 rejects a name without a port, so it is not exactly the same as port 1.
    if (!exact && ports.erase("") > 0) ports.insert(":1");
    if (ports != device->second && (exact || !device->second.contains(""))) return false;
    ++found;
  }
  return within ? found > 0 : found == wanted.size();
}

/// Why UCX cannot use the entry. Empty if it can.
std::string entry_fault(const Topology& topology, std::string_view entry) {
  const auto colon = entry.find(':');
  const Nic* nic = nic_of(topology, entry);
  if (nic == nullptr) {
    Words names;
    for (const Nic& other : topology.nics) names.push_back(other.name);
    return fmt::format("this node has no device {}{}", quote(entry),
                       suggestion(entry.substr(0, colon), names));
  }
  if (nic->active_ports.empty()) return nic->name + " is down";
  if (!nic->obstacle.empty()) return fmt::format("{} cannot be used: {}", nic->name, nic->obstacle);
  if (lacks_address(topology, *nic)) {
    return nic->name + " has no IP address, so its traffic cannot be routed";
  }
  if (colon == std::string_view::npos) return "";
  const bool active = nic->kind == NicKind::rdma &&
                      contains(nic->active_ports, parse_integer(entry.substr(colon + 1)));
  return active ? "" : fmt::format("{} is not an active port", quote(entry));
}

std::string list_fault(const Topology& topology, const Entries& entries) {
  std::string cause = entries.empty() ? "an empty list takes every device from UCX" : "";
  for (const auto entry : entries) {
    if (cause.empty() && !entry.empty()) cause = entry_fault(topology, entry);
  }
  return cause;
}

std::string why_not_nearest(const Topology& topology, const Words& nearest,
                            const Entries& entries) {
  for (const auto entry : entries) {
    const Nic* nic = nic_of(topology, entry);
    if (nic != nullptr && !contains(nearest, nic->name) &&
        !is_for_wire_up(topology, *nic, entries)) {
      return nic->name + " is not the nearest NIC";
    }
  }
  return "it names none of the nearest NICs";
}

std::string export_devices(const std::string& list) {
  return list.empty() ? fmt::format("unset {}", ucx_variable)
                      : fmt::format("export {}={}", ucx_variable, shell_quote(list));
}

Advice advise_on_devices(const Expectation& expected, const Topology& topology) {
  if (expected.against == Reference::plan) {
    return {"a script changed UCX_NET_DEVICES after rankbind set it",
            "do not set it; choose NICs with 'rankbind --nics'"};
  }
  Words entries = expected.network.value;
  for (auto& entry : entries) {
    const Nic* nic = nic_of(topology, entry);
    const bool has_ports = nic == nullptr || nic->kind == NicKind::rdma;
    if (has_ports && entry.find(':') == std::string::npos) entry += ":1";
  }
  return {"UCX_NET_DEVICES does not name the file's NICs", export_devices(join(entries))};
}

}  // namespace

bool chooses_devices(const Environment& environment) {
  const auto setting = lookup(environment, ucx_variable);
  return setting && *setting != "all" && !setting->starts_with('^');
}

std::set<Fabric> fabrics_in_use(const Observation& seen) {
  std::set<Fabric> fabrics;
  const std::string setting = value_of(seen.environment, ucx_variable);
  for (const auto entry : chooses_devices(seen.environment) ? split(setting, ',') : Entries()) {
    const Nic* nic = nic_of(seen.topology, entry);
    if (nic != nullptr && nic->kind != NicKind::ethernet) fabrics.insert(nic->fabric);
  }
  return fabrics;
}

Nics nics_nearest_to(const Observation& seen, const RankGpus& gpus) {
  // A job may choose either fabric. Whether its ranks agree is a matter between them.
  const auto fabrics = fabrics_in_use(seen);
  const auto fabric = fabrics.size() == 1 ? std::optional(*fabrics.begin()) : std::nullopt;
  const Nics candidates = candidate_nics(seen.topology, {.fabric = fabric}).nics;
  if (gpus.empty()) return nearest_nics(seen.topology, candidates, {seen.cpus, {}}).nics;
  Nics nearest;
  for (const Device& device : gpus) {
    for (const Nic* nic : nearest_nics(seen.topology, candidates, device.gpu->locality).nics) {
      append_unique(nearest, nic);
    }
  }
  return nearest;
}

Check compare_network(const Expectation& expected, const Observation& seen, const RankGpus& gpus) {
  const auto& [wanted, caveat] = expected.network;
  const Topology& topology = seen.topology;
  const std::string setting = value_of(seen.environment, ucx_variable);
  const Entries entries = split(setting, ',');
  const bool agrees = wanted.empty() || names_expected_devices(expected, topology, entries);
  // A list may be just as expected, and name a port that has since gone down. But if we know of no
  // fast NIC at all, the expected ones are from a topology file that we were not given.
  const auto is_fast = [](const Nic& nic) { return nic.kind != NicKind::ethernet; };
  const bool can_tell = wanted.empty() || std::ranges::any_of(topology.nics, is_fast);
  std::string cause =
      can_tell && chooses_devices(seen.environment) ? list_fault(topology, entries) : "";
  // Against a file, a device that does not work is the more exact cause.
  if (!agrees && expected.against != Reference::topology &&
      (cause.empty() || expected.against == Reference::plan)) {
    return {Status::fail, join(wanted), setting, advise_on_devices(expected, topology)};
  }
  if (cause.empty() && !agrees) cause = why_not_nearest(topology, wanted, entries);
  if (cause.empty()) return caveat.value_or(Check{Status::pass, join(wanted), setting});
  const Nics nearest = nics_nearest_to(seen, gpus);
  return {Status::fail,
          join(names_of(nearest)),
          setting,
          {cause, export_devices(nearest.empty() ? "" : ucx_devices(topology, nearest))}};
}

}  // namespace rankbind
