#include <algorithm>

#include "base/lists.hpp"
#include "measure/bench.hpp"
#include "model/queries.hpp"

namespace rankbind {
namespace {

/// Two readings differ if their samples do not overlap, and their medians are this far apart.
bool exceeds(const Reading& larger, const Reading& smaller, double ratio = 1.05) {
  return larger.low > smaller.high && larger.median > ratio * smaller.median;
}

/// What the worst placement costs a rank: the largest ratio beyond the noise within each row of a
/// matrix, and of those the median, so that one disturbed cell decides nothing.
class Cost {
 public:
  void consider(int row, const Reading& larger, const Reading& smaller) {
    double& worst = by_row_.try_emplace(row, 1).first->second;
    if (exceeds(larger, smaller)) worst = std::max(worst, larger.median / smaller.median);
  }

  [[nodiscard]] double ratio() const {
    std::vector<double> ratios;
    ratios.reserve(by_row_.size());
    for (const auto& [row, worst] : by_row_) ratios.push_back(worst);
    std::ranges::sort(ratios);
    return ratios.empty() ? 1 : ratios[(ratios.size() - 1) / 2];
  }
  [[nodiscard]] bool is_known() const { return !by_row_.empty(); }
  [[nodiscard]] bool is_real() const { return ratio() > 1; }
  [[nodiscard]] double percent_lost() const { return 100 * (1 - 1 / ratio()); }

 private:
  std::map<int, double> by_row_;
};

/// A far cell must win by more than that, before we doubt the firmware.
constexpr double contradiction = 1.15;

/// HBM and the like may well be faster from afar, and no binding would choose them by accident.
NodeSet ordinary_nodes(const Topology& topology) { return home_nodes(topology, topology.cpus); }

void judge_memory(BenchResult& result, const Topology& topology) {
  Cost bandwidth;
  Cost latency;
  const NodeSet ordinary = ordinary_nodes(topology);
  for (const MemoryCell& near : result.memory) {
    if (near.cpu_node != near.memory_node) continue;
    for (const MemoryCell& far : result.memory) {
      if (&far == &near || far.cpu_node != near.cpu_node || !ordinary.contains(far.memory_node)) {
        continue;
      }
      bandwidth.consider(near.cpu_node, near.bandwidth, far.bandwidth);
      latency.consider(near.cpu_node, far.latency, near.latency);
      if (exceeds(far.bandwidth, near.bandwidth, contradiction) &&
          exceeds(near.latency, far.latency)) {
        result.warnings.push_back(fmt::format(
            "the cores of node {} reach node {}'s memory faster than their own; the firmware's "
            "locality may be wrong, or other jobs are using the memory",
            near.cpu_node, far.memory_node));
      }
    }
  }
  Words costs;
  if (bandwidth.is_real()) {
    costs.push_back(fmt::format("lose up to {:.0f}% of its bandwidth", bandwidth.percent_lost()));
  }
  if (latency.is_real()) {
    costs.push_back(fmt::format("wait up to {:.1f} times as long for a load", latency.ratio()));
  }
  result.verdict.push_back(
      !bandwidth.is_known() ? "The job has no far memory here, so memory binding changes nothing."
      : costs.empty()       ? "The difference between near and far memory is within the noise."
                      : fmt::format("A rank with far memory would {}.", join(costs, ", and ")));
}

void judge_copies(BenchResult& result, const Topology& topology) {
  Cost loss;
  const NodeSet ordinary = ordinary_nodes(topology);
  for (const CopyCell& near : result.copies) {
    const NodeSet home = home_nodes(topology, require_gpu(topology, near.gpu).locality.cpus);
    for (const CopyCell& far : result.copies) {
      if (&far == &near || far.gpu != near.gpu || !home.contains(near.memory_node) ||
          !ordinary.contains(far.memory_node)) {
        continue;
      }
      if (!home.contains(far.memory_node)) {
        loss.consider(near.gpu, near.to_device, far.to_device);
        loss.consider(near.gpu, near.from_device, far.from_device);
      }
      if (exceeds(far.to_device, near.to_device, contradiction) ||
          exceeds(far.from_device, near.from_device, contradiction)) {
        append_unique(result.warnings,
                      fmt::format("the firmware puts GPU {} on node {}, but it copies faster with "
                                  "another; the topology may need correcting",
                                  near.gpu, near.memory_node));
      }
    }
  }
  if (!loss.is_known()) return;
  result.verdict.push_back(
      loss.is_real()
          ? fmt::format("A rank far from its GPU would lose up to {:.0f}% of its copy bandwidth.",
                        loss.percent_lost())
          : "What a rank far from its GPU would lose in copies is within the noise.");
}

}  // namespace

void judge(BenchResult& result, const Topology& topology) {
  if (!result.memory.empty()) judge_memory(result, topology);
  judge_copies(result, topology);
}

}  // namespace rankbind
