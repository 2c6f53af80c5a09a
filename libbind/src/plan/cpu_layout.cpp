#include "plan/cpu_layout.hpp"

#include <algorithm>
#include <queue>
#include <span>

#include "base/lists.hpp"

namespace rankbind {
namespace {

using Units = std::span<const Unit>;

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

/// Seats `parts` shares among the runs, each where it will be largest.
std::vector<int> apportion(const std::vector<Units>& runs, int parts) {
  std::vector<int> seats(runs.size());
  const auto worse = [&](int a, int b) {
    const auto left = runs[a].size() * (seats[b] + 1);
    const auto right = runs[b].size() * (seats[a] + 1);
    return left != right ? left < right : a > b;
  };
  std::priority_queue<int, std::vector<int>, decltype(worse)> queue(worse);
  for (int run = 0; run < length(runs); ++run) queue.push(run);
  for (; parts > 0; --parts) {
    const int run = queue.top();
    queue.pop();
    ++seats[run];
    queue.push(run);
  }
  return seats;
}

/// Makes shares of `least` or `least + 1` units.
class Cutter {
 public:
  Cutter(int least, int levels) : least_(least), levels_(levels) {}

  /// Keeps shares within the domains of each level for as long as they all fit.
  void cut(Units units, int parts, int level = 0) {
    if (parts == 0) return;
    if (level == levels_) return cut_across(units, parts);
    const auto runs = split_by_domain(units, level);
    int room = 0;
    for (const Units run : runs) room += length(run) / least_;
    if (room < parts) return cut_across(units, parts);
    const auto seats = apportion(runs, parts);
    for (int run = 0; run < length(runs); ++run) cut(runs[run], seats[run], level + 1);
  }

  std::vector<CpuSet> shares() && { return std::move(shares_); }

 private:
  /// The outermost level that has a boundary before `units[place]`.
  static auto seam(Units units, int place) {
    const auto& domain = units[place].domain;
    return std::ranges::mismatch(domain, units[place - 1].domain).in1 - domain.begin();
  }

  /// Some share must span domains. The spare units go where they make a cut fall on a seam.
  void cut_across(Units units, int parts) {
    for (; parts > 0; --parts) {
      const int spare = length(units) - parts * least_;
      const bool larger =
          spare >= parts || (spare > 0 && seam(units, least_ + 1) <= seam(units, least_));
      const std::size_t size = least_ + (larger ? 1 : 0);
      CpuSet& share = shares_.emplace_back();
      for (const Unit& unit : units.first(size)) share |= unit.cpus;
      units = units.subspan(size);
    }
  }

  int least_;
  int levels_;
  std::vector<CpuSet> shares_;
};

}  // namespace

CpuLayout::CpuLayout(const Topology& topology) {
  const auto label = [&](Unit::Level level, const CpuSet& cpus, int place) {
    for (const int cpu : cpus.ids()) {
      if (cpu >= length(domains_)) domains_.resize(cpu + 1);
      domains_[cpu][level] = place;
    }
  };
  for (int i = 0; const auto& cpus : topology.sockets) label(Unit::socket, cpus, i++);
  for (int i = 0; const auto& node : topology.numa_nodes) label(Unit::numa_node, node.cpus, i++);
  for (int i = 0; const auto& cpus : topology.l3_caches) label(Unit::l3_cache, cpus, i++);
  for (int i = 0; const auto& cpus : topology.cores) label(Unit::core, cpus, i++);
}

std::vector<Unit> CpuLayout::units(const CpuSet& cpus, Grain grain) const {
  auto ids = cpus.ids();
  std::ranges::stable_sort(ids, {}, [&](int cpu) { return domains_.at(cpu)[Unit::core]; });
  std::vector<Unit> units;
  for (const int cpu : ids) {
    const auto& domain = domains_.at(cpu);
    if (grain == Grain::thread || units.empty() ||
        units.back().domain[Unit::core] != domain[Unit::core]) {
      units.push_back({{}, domain});
    }
    units.back().cpus.insert(cpu);
  }
  return units;
}

IdSet CpuLayout::cores_of(const CpuSet& cpus) const {
  IdSet cores;
  for (const int cpu : cpus.ids()) cores.insert(domains_.at(cpu)[Unit::core]);
  return cores;
}

std::vector<CpuSet> CpuLayout::divide(const CpuSet& cpus, int parts) const {
  const Grain grain = cores_of(cpus).size() >= parts ? Grain::core : Grain::thread;
  const auto pieces = units(cpus, grain);
  if (length(pieces) >= parts) {
    Cutter cutter(length(pieces) / parts, grain == Grain::core ? Unit::core : Unit::levels);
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
