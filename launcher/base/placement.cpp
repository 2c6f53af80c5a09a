#include "base/placement.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/messages.hpp"
#include "check/compare.hpp"
#include "discover/hardware.hpp"
#include "process/apply.hpp"

namespace rankbind {
namespace {

/// Why the ranks' memory cannot be bound here, if it cannot.
std::optional<Advice> memory_obstacle(std::span<const RankPlan> ranks) {
  const RankPlan& widest =
      *std::ranges::max_element(ranks, {}, [](const auto& rank) { return rank.numa_nodes.size(); });
  if (widest.numa_nodes.empty() || kernel::supports(policy_of(widest))) return std::nullopt;
  Observation seen = observe();
  seen.can_prefer_several = false;
  return compare(expect_plan(widest, seen), seen).memory.advice;
}

}  // namespace

Placement Placement::from_environment() {
  skip_hwloc_plugins();
  Placement placement{{.environment = current_environment()}};
  placement.topology_file = value_of(placement.request.environment, topology_variable);
  return placement;
}

Machine Placement::discover() const {
  const auto is_uuid = [](const auto& name) { return lower_case(name).starts_with("gpu-"); };
  Environment environment = request.environment;
  if (no_cache) environment["RANKBIND_NO_CACHE"] = "1";
  return rankbind::discover(Discovery{std::move(environment), topology_file,
                                      needs_sensors || std::ranges::any_of(request.gpus, is_uuid)});
}

Topology Placement::describe() const {
  return topology_file.empty() ? discover().topology : load_topology(topology_file);
}

Environment Placement::environment_for_programs() const {
  Environment environment = request.environment;
  if (!topology_file.empty()) {
    environment[std::string(topology_variable)] = std::filesystem::absolute(topology_file);
  }
  return environment;
}

void Placement::enforce(Words warnings, std::span<const RankPlan> ranks,
                        bool on_this_machine) const {
  if (const auto obstacle = on_this_machine ? memory_obstacle(ranks) : std::nullopt) {
    warnings.push_back(
        fmt::format("memory binding is unavailable: {}; {}", obstacle->cause, obstacle->fix));
  }
  if (strict && !warnings.empty()) {
    throw Failure(exit_status::check_failed, "stopped by --strict: " + join(warnings, "; "));
  }
  warn(warnings);
}

}  // namespace rankbind
