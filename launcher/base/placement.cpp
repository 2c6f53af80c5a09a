#include "base/placement.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/messages.hpp"
#include "base/values.hpp"
#include "check/compare.hpp"
#include "discover/hardware.hpp"
#include "model/option_names.hpp"
#include "process/apply.hpp"

namespace rankbind {
namespace {

template <typename Choice, typename Target>
void add_choice(CommandLine& line, const std::string& name, const std::string& help,
                Target& target) {
  line.option(name, "MODE", join(choices(Choice{}), "|") + ": " + help,
              [&target](const std::string& word) { target = parse_choice<Choice>(word); });
}

CommandLine::Reader append_to(Words& list) {
  return [&list](const std::string& text) {
    for (auto& entry : parse_list(text)) list.push_back(std::move(entry));
  };
}

/// Why the ranks' memory cannot be bound here, if it cannot.
std::optional<Check> memory_obstacle(std::span<const RankPlan> ranks) {
  const RankPlan& widest =
      *std::ranges::max_element(ranks, {}, [](const auto& rank) { return rank.numa_nodes.size(); });
  if (widest.numa_nodes.empty() || kernel::supports(policy_of(widest))) return std::nullopt;
  Observation seen = observe();
  seen.can_prefer_several = false;
  return validate(widest, seen).memory;
}

}  // namespace

Placement::Placement() {
  skip_hwloc_plugins();
  request.environment = current_environment();
  topology_file = value_of(request.environment, topology_variable);
}

void Placement::add_machine_options(CommandLine& line) {
  line.option("--topology", "FILE", "hwloc XML in place of discovery (or RANKBIND_TOPOLOGY)",
              [this](const auto& path) { topology_file = path; });
  line.flag("--no-cache", "discover the node afresh (or RANKBIND_NO_CACHE=1)", no_cache_);
}

void Placement::add_options(CommandLine& line, For whom) {
  line.section("Placement");
  line.option("-n", "N",
              whom == For::jobs ? "without GPUs, jobs at once; default: one per core"
                                : "ranks (also -np); default: one per GPU, or per NUMA node",
              [this](const auto& text) { request.ranks = parse_count(text); });
  line.repeatable_option("-g,--gpus", "LIST", "GPUs, in order: ids, ranges, UUIDs or PCI addresses",
                         append_to(request.gpus));
  if (whom == For::ranks) {
    line.option("--gpus-per-rank", "K", "K GPUs each, the best-connected together",
                [this](const auto& text) { request.gpus_per_rank = parse_count(text); });
    add_choice<Mapping>(line, "--map", "which ranks share a GPU", request.mapping);
    add_choice<Visibility>(line, "--visible", "what the GPU mask shows", request.visible);
  }
  line.repeatable_option("--bind-to", "WHAT", "cpu|memory|network|all|none; default: all",
                         [this](const auto& list) { bind_to(list); });
  add_choice<CoreMode>(line, "--cores", "how to divide cores", request.cores);
  line.option("--cores-per-rank", "K", "exactly K cores each",
              [this](const auto& text) { request.cores_per_rank = parse_count(text); });
  line.flag("--no-smt", "use one thread of each core", request.smt, false);
  line.option("--cpus", "LIST", "the CPUs to choose from",
              [this](const auto& text) { request.cpus = CpuSet::parse(join(parse_list(text))); });
  add_choice<MemoryPolicy>(line, "--memory", "the memory policy", request.memory);
  line.repeatable_option("--nics", "LIST", "the NICs to choose from: names or globs",
                         append_to(request.nics));
  line.flag("--libfabric", "also select the NICs through libfabric's variables", request.libfabric);
  add_machine_options(line);
  line.flag("--strict", "stop if a binding is degraded or unavailable", strict);
}

bool Placement::any_given(const CommandLine& line) {
  return std::ranges::any_of(line.given(), [](const CommandLine::Given& option) {
    return option.section == "Placement" && option.name != "--topology" &&
           option.name != "--strict" && option.name != "--no-cache";
  });
}

void Placement::bind_to(const std::string& list) {
  Resources& resources = request.bind_to;
  if (!std::exchange(bind_to_given_, true)) resources = {false, false, false};
  for (const auto& word : parse_list(list)) {
    if (word == "core" || word == "socket" || word == "numa") {
      reject("{} is mpirun's word; say 'cpu', and see --cores for how cores are divided",
             quote(word));
    }
    find_choice(word, {"cpu", "memory", "network", "all", "none"});
    resources.cpu |= word == "cpu" || word == "all";
    resources.memory |= word == "memory" || word == "all";
    resources.network |= word == "network" || word == "all";
    bind_to_none_ |= word == "none";
  }
  if (bind_to_none_ && resources != Resources{false, false, false}) {
    reject("'none' cannot be combined with other values");
  }
}

Machine Placement::discover() const {
  const auto is_uuid = [](const auto& name) { return lower_case(name).starts_with("gpu-"); };
  Environment environment = request.environment;
  if (no_cache_) environment["RANKBIND_NO_CACHE"] = "1";
  return rankbind::discover(Discovery{topology_file, std::move(environment),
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

void add_local_size_option(CommandLine& line, std::optional<int>& local_size) {
  line.option("--local-size", "N", "ranks on this node, if the outer launcher does not say",
              [&](const auto& text) { local_size = parse_count(text); });
}

}  // namespace rankbind
