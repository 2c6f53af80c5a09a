#include "plan/cpu_layout.hpp"

#include <algorithm>
#include <queue>
#include <span>

#include "base/lists.hpp"

namespace rankbind {
namespace {

using Units = std::span<const CpuUnit>;

std::vector<Units> split_by_domain(Units units, int level) {
  std::vector<Units> runs;
  while (!units.empty()) {
    std::size_t size = 1;
    while (size < units.size() && units[size].domain[level] == units[0].domain[level]) ++size;
    runs.push_back(units.first(size));
    units = units.subspan(size);
  }
  return runs;
}

/// How many of `parts` shares to cut from each run. Each share goes where it will be largest.
std::vector<int> apportion(const std::vector<Units>& runs, int parts) {
  std::vector<int> counts(runs.size());
  const auto worse = [&](int a, int b) {
    const auto left = runs[a].size() * (counts[b] + 1);
    const auto right = runs[b].size() * (counts[a] + 1);
    return left != right ? left < right : a > b;
  };
  std::priority_queue<int, std::vector<int>, decltype(worse)> queue(worse);
  for (int run = 0; run < length(runs); ++run) queue.push(run);
  for (; parts > 0; --parts) {
    const int run = queue.top();
    queue.pop();
    ++counts[run];
    queue.push(run);
  }
  return counts;
}

std::map<int, int> count_kinds(Units units) {
  std::map<int, int> counts;
  for (const CpuUnit& unit : units) ++counts[unit.kind];
  return counts;
}

/// Makes shares of `least` or `least + 1` units.
class ShareCutter {
 public:
  ShareCutter(int least, int levels) : least_(least), levels_(levels) {}

  /// Keeps shares within the domains of each level for as long as they all fit.
  void cut(Units units, int parts, int level = 0) {
    if (parts == 0) return;
    const auto runs = level < levels_ ? split_by_domain(units, level) : std::vector<Units>();
    if (std::ranges::adjacent_find(units, std::not_equal_to(), &CpuUnit::kind) != units.end()) {
      // Shares of like domains are alike only if each domain has as many.
      const auto like_first = [&](Units run) { return count_kinds(run) == count_kinds(runs[0]); };
      if (runs.empty() || parts % length(runs) != 0 || !std::ranges::all_of(runs, like_first)) {
        return cut_each_kind(units, parts);
      }
    }
    if (runs.empty()) return cut_across(units, parts);
    int room = 0;
    for (const Units run : runs) room += length(run) / least_;
    if (room < parts) return cut_across(units, parts);
    const auto counts = apportion(runs, parts);
    for (int run = 0; run < length(runs); ++run) cut(runs[run], counts[run], level + 1);
  }

  std::vector<CpuSet> shares() && { return std::move(shares_); }

 private:
  /// The outermost level that has a boundary before `units[place]`.
  static auto boundary_level(Units units, int place) {
    const auto& domain = units[place].domain;
    return std::ranges::mismatch(domain, units[place - 1].domain).in1 - domain.begin();
  }

  /// Some share must span domains. A spare unit goes to a share if that moves its end to a
  /// boundary.
  void cut_across(Units units, int parts) {
    for (; parts > 0; --parts) {
      const int spare = length(units) - parts * least_;
      const bool larger = spare >= parts || (spare > 0 && boundary_level(units, least_ + 1) <=
                                                              boundary_level(units, least_));
      const std::size_t size = least_ + (larger ? 1 : 0);
      CpuSet& share = shares_.emplace_back();
      for (const CpuUnit& unit : units.first(size)) share |= unit.cpus;
      units = units.subspan(size);
    }
  }

  /// Deals out the fastest kind first, and each next kind from the share at which that one ended.
  void cut_each_kind(Units units, int parts) {
    const auto first = shares_.size();
    shares_.resize(first + parts);
    int dealt = 0;
    for (const auto& [kind, count] : count_kinds(units)) {
      std::vector<int> due(parts);
      for (int left = count; left > 0; --left) ++due[dealt++ % parts];
      int part = 0;
      for (const CpuUnit& unit : units) {
        if (unit.kind != kind) continue;
        while (due[part] == 0) ++part;
        --due[part];
        shares_[first + part] |= unit.cpus;
      }
    }
  }

  int least_;
  int levels_;
  std::vector<CpuSet> shares_;
};

}  // namespace

CpuLayout::CpuLayout(const Topology& topology) : cpus_(topology.cpus), kinds_(topology.core_kinds) {
  const auto label = [&](CpuUnit::Level level, const CpuSet& cpus, int place) {
    for (const int cpu : cpus.ids()) {
      if (cpu >= length(domains_)) domains_.resize(cpu + 1);
      domains_[cpu][level] = place;
    }
  };
  for (int i = 0; const auto& cpus : topology.sockets) label(CpuUnit::socket, cpus, i++);
  for (int i = 0; const auto& node : topology.numa_nodes) label(CpuUnit::numa_node, node.cpus, i++);
  for (int i = 0; const auto& cpus : topology.l3_caches) label(CpuUnit::l3_cache, cpus, i++);
  for (int i = 0; const auto& cpus : topology.cores) label(CpuUnit::core, cpus, i++);
}

std::vector<CpuUnit> CpuLayout::units(const CpuSet& cpus, Granularity granularity) const {
  auto ids = (cpus & cpus_).ids();
  std::ranges::stable_sort(ids, {}, [&](int cpu) { return domains_.at(cpu)[CpuUnit::core]; });
  std::vector<CpuUnit> units;
  for (const int cpu : ids) {
    const auto& domain = domains_.at(cpu);
    if (granularity == Granularity::thread || units.empty() ||
        units.back().domain[CpuUnit::core] != domain[CpuUnit::core]) {
      const auto kind = std::ranges::find_if(kinds_, [&](auto& one) { return one.contains(cpu); });
      units.push_back({{}, domain, static_cast<int>(kind - kinds_.begin())});
    }
    units.back().cpus.insert(cpu);
  }
  return units;
}

IdSet CpuLayout::cores_of(const CpuSet& cpus) const {
  IdSet cores;
  for (const int cpu : (cpus & cpus_).ids()) cores.insert(domains_.at(cpu)[CpuUnit::core]);
  return cores;
}

std::vector<CpuSet> CpuLayout::divide(const CpuSet& cpus, int parts) const {
  const Granularity granularity =
      cores_of(cpus).size() >= parts ? Granularity::core : Granularity::thread;
  const auto pieces = units(cpus, granularity);
  if (length(pieces) >= parts) {
    ShareCutter cutter(length(pieces) / parts,
                       granularity == Granularity::core ? CpuUnit::core : CpuUnit::levels);
    cutter.cut(pieces, parts);
    return std::move(cutter).shares();
  }
  std::vector<CpuSet> shares;
  shares.reserve(parts);
  for (int part = 0; part < parts; ++part) {
    shares.push_back(pieces.at(run_start(part, parts, length(pieces))).cpus);
  }
  return shares;
}

}  // namespace rankbind
