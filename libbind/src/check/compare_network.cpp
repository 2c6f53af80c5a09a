
#include <algorithm>

#include "base/environment.hpp"
#include "base/format.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "check/compare.hpp"
#include "plan/rank_environment.hpp"

namespace rankbind {
namespace {

Nics nearest_to(const Topology& topology, const RankGpus& gpus, const CpuSet& cpus) {
  const Nics candidates = candidate_nics(topology, {}).nics;
  if (gpus.empty()) return nearest_nics(topology, candidates, {cpus, {}}).nics;
  Nics nearest;
  for (const Device& device : gpus) {
    for (const Nic* nic : nearest_nics(topology, candidates, device.gpu->locality).nics) {
      append_unique(nearest, nic);
    }
  }
  return nearest;
}

/// The setting, unless it leaves the choice to UCX.
std::optional<std::string> chosen_devices(const Environment& environment) {
  auto setting = lookup(environment, ucx_variable);
  return setting && *setting != "all" && !setting->starts_with('^') ? setting : std::nullopt;
}

const Nic* nic_of(const Topology& topology, std::string_view entry) {
  const auto nic = std::ranges::find(topology.nics, entry.substr(0, entry.find(':')), &Nic::name);
  return nic != topology.nics.end() ? &*nic : nullptr;
}

/// Why UCX cannot use the entry. Empty if it can.
std::string entry_fault(const Topology& topology, std::string_view entry) {
  const auto colon = entry.find(':');
  const Nic* nic = nic_of(topology, entry);
  if (nic == nullptr) {
    std::vector<std::string> names;
    for (const Nic& other : topology.nics) names.push_back(other.name);
    return fmt::format("this node has no device {}{}", quote(entry),
                       suggestion(entry.substr(0, colon), names));
  }
  if (nic->active_ports.empty()) return nic->name + " is down";
  if (colon == std::string_view::npos) return "";
  const bool active = nic->kind == NicKind::rdma &&
                      contains(nic->active_ports, parse_integer(entry.substr(colon + 1)));
  return active ? "" : fmt::format("{} is not an active port", quote(entry));
}

Check failure(const Topology& topology, const Nics& nearest, std::string setting,
              std::string cause) {
  return {Status::fail, join(names_of(nearest)), std::move(setting), std::move(cause),
          nearest.empty() ? fmt::format("unset {}", ucx_variable)
                          : fmt::format("export {}={}", ucx_variable,
                                        shell_quote(ucx_devices(topology, nearest)))};
}

}  // namespace

std::optional<Check> find_ucx_fault(const Topology& topology, const RankGpus& gpus,
                                    const Observation& seen) {
  const auto setting = chosen_devices(seen.environment);
  if (!setting) return std::nullopt;
  const auto entries = split(*setting, ',');
  std::string cause = entries.empty() ? "an empty list takes every device from UCX" : "";
  for (const auto entry : entries) {
    if (cause.empty() && !entry.empty()) cause = entry_fault(topology, entry);
  }
  if (cause.empty()) return std::nullopt;
  return failure(topology, nearest_to(topology, gpus, seen.cpus), *setting, cause);
}

Check check_nearest_nics(const Topology& topology, const RankGpus& gpus, const Observation& seen) {
  if (auto fault = find_ucx_fault(topology, gpus, seen)) return *fault;
  const Nics nearest = nearest_to(topology, gpus, seen.cpus);
  const auto actual = value_of(seen.environment, ucx_variable);
  if (nearest.empty()) {
    return {Status::unavailable, "", actual, "the node has no RDMA or Slingshot NIC that is up",
            ""};
  }
  const auto expected = join(names_of(nearest));
  if (!chosen_devices(seen.environment)) {
    return {Status::skipped, expected, actual, "UCX is left to choose its NICs", ""};
  }
  bool any_nearest = false;
  for (const auto entry : split(actual, ',')) {
    const Nic* nic = nic_of(topology, entry);
    if (contains(nearest, nic)) {
      any_nearest = true;
    } else if (nic != nullptr && nic->kind != NicKind::ethernet) {
      return failure(topology, nearest, actual, nic->name + " is not the nearest NIC");
    }
  }
  if (!any_nearest) return failure(topology, nearest, actual, "it names none of the nearest NICs");
  return {Status::pass, expected, actual, "", ""};
}

}  // namespace rankbind
