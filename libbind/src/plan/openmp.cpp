#include "plan/openmp.hpp"

#include <algorithm>
#include <array>

#include "base/environment.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"

namespace rankbind {
namespace {

using Places = std::vector<CpuSet>;

/// No real list is longer, and this bounds the work for one that is.
constexpr int most_places = 8192;

/// The parts between the commas that stand outside any brackets.
std::vector<std::string_view> split_outside_brackets(std::string_view text) {
  std::vector<std::string_view> parts;
  int depth = 0;
  std::size_t start = 0;
  for (std::size_t at = 0; at <= text.size(); ++at) {
    const char letter = at < text.size() ? text[at] : ',';
    depth += (letter == '{' || letter == '[' ? 1 : 0) - (letter == '}' || letter == ']' ? 1 : 0);
    if (letter != ',' || depth > 0) continue;
    parts.push_back(trim(text.substr(start, at - start)));
    start = at + 1;
  }
  return parts;
}

void insert_if_valid(CpuSet& cpus, long long cpu) {
  if (cpu >= 0 && cpu < most_places) cpus.insert(static_cast<int>(cpu));
}

/// The offsets that ":LENGTH:STRIDE" stands for.
std::vector<long long> offsets_of(std::string_view repeat) {
  const auto fields = split(repeat, ':');
  const auto field = [&](std::size_t at) {
    return at < fields.size() ? parse_integer(fields[at]).value_or(1) : 1;
  };
  std::vector<long long> offsets(std::clamp(field(1), 0, most_places));
  for (int at = 0; at < length(offsets); ++at) offsets[at] = 1LL * at * field(2);
  return offsets;
}

/// "0:4,!2", without its braces.
CpuSet read_place(std::string_view text) {
  CpuSet cpus;
  CpuSet excluded;
  for (auto entry : split(text, ',')) {
    CpuSet& target = entry.starts_with('!') ? excluded : cpus;
    if (entry.starts_with('!')) entry.remove_prefix(1);
    const auto first = parse_integer(entry.substr(0, entry.find(':')));
    if (!first) continue;
    for (const long long offset : offsets_of(entry)) insert_if_valid(target, *first + offset);
  }
  return cpus - excluded;
}

/// "{0:4}:2:4,{9},10".
Places read_place_list(std::string_view text) {
  Places places;
  for (auto entry : split_outside_brackets(text)) {
    const bool is_excluded = entry.starts_with('!');
    if (is_excluded) entry.remove_prefix(1);
    const auto open = entry.find('{');
    const auto end = std::min(entry.find(open == entry.npos ? ':' : '}'), entry.size());
    const CpuSet place =
        read_place(entry.substr(0, end).substr(open == entry.npos || open > end ? 0 : open + 1));
    if (is_excluded) {
      std::erase(places, place);
      continue;
    }
    for (const long long offset : offsets_of(entry.substr(end))) {
      if (length(places) == most_places) return places;
      CpuSet& moved = places.emplace_back();
      for (const int cpu : place.ids()) insert_if_valid(moved, cpu + offset);
    }
  }
  return places;
}

/// "0 3 1-2 4-15:2", with a place for each CPU.
Places read_cpu_sequence(std::string text) {
  std::ranges::replace_if(
      text, [](char one) { return one == ' ' || one == '{' || one == '}'; }, ',');
  Places places;
  for (const auto entry : split(text, ',')) {
    const auto range = entry.substr(0, entry.find(':'));
    const int stride =
        parse_integer<std::uint16_t>(entry.substr(std::min(range.size() + 1, entry.size())))
            .value_or(1);
    const auto first = parse_integer<std::uint16_t>(range.substr(0, range.find('-')));
    const auto last = parse_integer<std::uint16_t>(range.substr(range.find('-') + 1));
    if (!first || !last) continue;
    for (int cpu = *first; cpu <= *last && length(places) < most_places;
         cpu += std::max(stride, 1)) {
      places.push_back({cpu});
    }
  }
  return places;
}

Places within(Places places, const CpuSet& cpus) {
  for (CpuSet& place : places) place &= cpus;
  std::erase(places, CpuSet());
  return places;
}

Places hardware_threads(const Topology& topology, const CpuSet& cpus) {
  Places places;
  for (auto& unit : CpuLayout(topology).units(cpus, Granularity::thread)) {
    places.push_back(unit.cpus);
  }
  return places;
}

/// The runtimes drop the places that lie outside the process's CPUs.
Places read_places(const Topology& topology, const std::string& text, const CpuSet& cpus) {
  const std::string name(trim(text.substr(0, text.find('('))));
  Places places;
  if (name == "threads") {
    places = hardware_threads(topology, cpus);
  } else if (name == "cores" || name == "sockets" || name == "ll_caches") {
    places = name == "cores"     ? topology.cores
             : name == "sockets" ? topology.sockets
                                 : topology.l3_caches;
  } else if (name == "numa_domains") {
    for (const NumaNode& node : topology.numa_nodes) places.push_back(node.cpus);
  } else {
    return within(read_place_list(text), cpus);
  }
  places = within(std::move(places), cpus);
  const auto open = std::min(text.find('('), text.size() - 1);
  const auto count = parse_integer<std::size_t>(text.substr(open + 1, text.find(')') - open - 1));
  places.resize(std::min(places.size(), count.value_or(places.size())));
  return places;
}

CpuSet cpus_used(const Places& places, std::string_view policy, int threads) {
  const int used =
      policy == "master" || policy == "primary" ? 1 : std::min(threads, length(places));
  CpuSet cpus;
  for (int at = 0; at < used; ++at) {
    cpus |= places[policy == "spread" ? run_start(at, used, length(places)) : at];
  }
  return cpus;
}

std::optional<OpenMpPinning> standard_pinning(const Topology& topology,
                                              const Environment& environment, const CpuSet& cpus,
                                              int threads) {
  const std::string policies = lower_case(value_of(environment, "OMP_PROC_BIND"));
  const auto policy = trim(std::string_view(policies).substr(0, policies.find(',')));
  const std::string named(trim(lower_case(value_of(environment, "OMP_PLACES"))));
  const std::string listed = value_of(environment, "GOMP_CPU_AFFINITY");
  if (policy == "false") return std::nullopt;

  Words variables;
  Places places;
  if (!named.empty()) {
    variables = {"OMP_PLACES"};
    places = read_places(topology, named, cpus);
  } else if (!listed.empty()) {
    // This one is not kept within the process's CPUs.
    variables = {"GOMP_CPU_AFFINITY"};
    places = read_cpu_sequence(listed);
  } else if (!policy.empty()) {
    places = hardware_threads(topology, cpus);
  }
  if (places.empty()) return std::nullopt;
  if (!policy.empty()) variables.emplace_back("OMP_PROC_BIND");
  return OpenMpPinning{variables, cpus_used(places, policy, threads), threads};
}

std::optional<OpenMpPinning> kmp_pinning(const Topology& topology, const Environment& environment,
                                         const CpuSet& own, int threads) {
  const std::string text = lower_case(value_of(environment, "KMP_AFFINITY"));
  const auto words = split_outside_brackets(text);
  if (text.empty() || contains(words, "disabled")) return std::nullopt;
  const CpuSet& cpus = contains(words, "norespect") ? topology.allowed_cpus : own;
  const auto type = std::ranges::find(words, "compact");
  CpuSet used = cpus;
  if (const auto list = text.find("proclist"); contains(words, "explicit") && list != text.npos) {
    const auto open = std::min(text.find('[', list), text.size() - 1);
    const auto places =
        within(read_cpu_sequence(text.substr(open + 1, text.find(']', open) - open - 1)), cpus);
    if (!places.empty()) used = cpus_used(places, "close", threads);
  } else if (type != words.end()) {
    // A first number above 0 takes the cores in turn, and not each one's hardware threads.
    const bool by_core = type + 1 != words.end() && parse_integer(type[1]) > 0;
    used = cpus_used(by_core ? within(topology.cores, cpus) : hardware_threads(topology, cpus),
                     "close", threads);
  } else if (cpus == own && !contains(words, "scatter") && !contains(words, "balanced")) {
    return std::nullopt;
  }
  return OpenMpPinning{{"KMP_AFFINITY"}, used, threads};
}

}  // namespace

bool mentions_openmp_pinning(const Environment& environment) {
  return std::ranges::any_of(
      std::array{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"},
      [&](const char* name) { return environment.contains(name); });
}

std::vector<OpenMpPinning> openmp_pinning(const Topology& topology, const Environment& environment,
                                          const CpuSet& cpus) {
  std::vector<OpenMpPinning> found;
  if (!mentions_openmp_pinning(environment)) return found;
  const std::string counts = value_of(environment, "OMP_NUM_THREADS");
  const int asked = parse_integer(counts.substr(0, counts.find(','))).value_or(0);
  for (const auto read : {standard_pinning, kmp_pinning}) {
    if (auto one = read(topology, environment, cpus, asked > 0 ? asked : cpus.size())) {
      found.push_back(std::move(*one));
    }
  }
  return found;
}

std::optional<OpenMpFault> openmp_fault(const Topology& topology, const Environment& environment,
                                        const CpuSet& cpus) {
  std::optional<OpenMpFault> fault;
  for (const auto& [variables, used, threads] : openmp_pinning(topology, environment, cpus)) {
    const CpuLayout layout(topology);
    const auto who = join(variables, " with ");
    const auto fix =
        fmt::format("unset {}; to pin threads, set OMP_PLACES=cores", join(variables, " "));
    const int cores = layout.cores_of(cpus).size();
    if (!cpus.includes(used)) {
      return OpenMpFault{true,
                         fmt::format("{} moves OpenMP's threads to CPUs {}, off the process's own",
                                     who, used.str()),
                         fix};
    }
    const int cores_used = layout.cores_of(used).size();
    if (cores_used >= std::min(threads, cores) || (fault && fault->is_severe)) continue;
    fault = {threads > used.size(),
             fmt::format("{} packs {} OpenMP threads onto {} of its {} cores", who, threads,
                         cores_used, cores),
             fix};
  }
  return fault;
}

}  // namespace rankbind
