#include "measure/bench.hpp"

#include <unistd.h>

#include <algorithm>
#include <list>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "discover/node_settings.hpp"
#include "measure/gpu_copies.hpp"
#include "model/queries.hpp"
#include "os/files.hpp"
#include "plan/cpu_layout.hpp"
#include "process/apply.hpp"

namespace rankbind {
namespace {

constexpr std::uint64_t mebibyte = 1 << 20;
constexpr std::uint64_t copy_bytes = 64 * mebibyte;

/// Each kind of measurement takes about this long in all, however many cells there are.
Seconds time_for_each(std::size_t cells) {
  return Seconds(std::clamp(5.0 / static_cast<double>(std::max<std::size_t>(cells, 1)), 0.01, 0.6));
}

/// As on Grace Hopper. It is not ours to fill, and nothing else tells it from other CPU-less nodes.
bool has_gpu_memory_as_nodes() {
  const std::string gpus = "/proc/driver/nvidia/gpus/";
  return std::ranges::any_of(list_directory(gpus), [&](const std::string& gpu) {
    const std::string status = kernel_text(gpus + gpu + "/numa_status");
    return parse_integer(find_field(status, "Node", ':').value_or("")) >= 0;
  });
}

class Bench {
 public:
  Bench(const Topology& topology, const Plan& plan) : topology_(topology), plan_(plan) {
    const bool skips_cpuless = has_gpu_memory_as_nodes();
    for (const NumaNode& node : topology.numa_nodes) {
      for (const CpuUnit& core :
           CpuLayout(topology).units(node.cpus & plan.pool, Granularity::core)) {
        cores_[node.id].insert(core.cpus.first());
      }
      if (topology.allowed_nodes.contains(node.id) && node.bytes > 0 &&
          (!node.cpus.empty() || !skips_cpuless)) {
        nodes_.push_back(&node);
      }
    }
    if (cores_.empty()) throw Error("none of the job's CPUs has a NUMA node of ordinary memory");
  }

  BenchResult run() && {
    for (const NumaNode* node : nodes_) measure_memory(*node);
    try {
      measure_copies();
    } catch (const Error& error) {
      result_.notes.push_back(fmt::format("no GPU was measured: {}", error.what()));
    }
    judge(result_, topology_);
    return std::move(result_);
  }

 private:
  /// Its own CPUs if the job has any, else all the job's.
  [[nodiscard]] CpuSet cpus_for(const NumaNode& node) const {
    return cores_.contains(node.id) ? cores_.at(node.id) : cores_.begin()->second;
  }

  /// Four times the caches in front of it, as STREAM asks, if the job and the node have the room.
  std::uint64_t buffer_size(const NumaNode& node) {
    std::uint64_t caches = 1;
    for (const auto& [id, cpus] : cores_) {
      const auto is_used = [&cpus = cpus](const CpuSet& cache) { return cache.intersects(cpus); };
      caches = std::max<std::uint64_t>(caches, std::ranges::count_if(topology_.l3_caches, is_used));
    }
    const std::uint64_t cached = caches * std::max(sysconf(_SC_LEVEL3_CACHE_SIZE), 0L);
    const auto free = settings_.memory.find(node.id);
    const std::uint64_t room = std::min(
        kernel::memory_headroom(),
        free != settings_.memory.end() ? free->second.free + free->second.cache : node.bytes);
    const std::uint64_t size =
        std::min(std::clamp(4 * cached, 512 * mebibyte, 2048 * mebibyte), room / 2);
    if (size < 2 * cached) {
      append_unique(result_.warnings,
                    "there is too little memory to get past the caches, which "
                    "makes near and far look alike");
    }
    return size / mebibyte * mebibyte;
  }

  /// Whether the buffer can be taken for that node's memory.
  bool is_in_place(const NodeBuffer& buffer, const NumaNode& node) {
    const auto part = buffer.part_on_node();
    if (part >= 0.95 || topology_.numa_nodes.size() == 1) {
      result_.confirmed_nodes.insert(node.id);
      return true;
    }
    if (!part && (buffer.has_policy() || cores_.contains(node.id))) {
      append_unique(result_.warnings,
                    "the system does not say where pages are, so that is assumed");
      return true;
    }
    append_unique(result_.warnings, fmt::format("node {} is left out: {}", node.id,
                                                part ? "the kernel put some of the pages elsewhere"
                                                     : "the system forbids memory policies"));
    return false;
  }

  void measure_memory(const NumaNode& node) {
    const std::uint64_t size = buffer_size(node);
    if (size < std::max<std::uint64_t>(8, plan_.pool.size() / 4) * mebibyte) {
      return result_.warnings.push_back(
          fmt::format("node {} is left out: there is no room", node.id));
    }
    const NodeBuffer buffer(size, node.id, cpus_for(node));
    if (!is_in_place(buffer, node)) return;
    result_.buffer_bytes = std::max(result_.buffer_bytes, size);

    const Seconds time = time_for_each(cores_.size() * nodes_.size());
    const auto first = result_.memory.size();
    std::vector<int> last_cores;
    for (const auto& [id, cpus] : cores_) {
      const auto has_both = [&, &cpus = cpus, id = id](const RankPlan& rank) {
        const bool is_own = id == node.id || !rank.numa_nodes.contains(id);
        return is_own && rank.cpus.intersects(cpus) && rank.numa_nodes.contains(node.id);
      };
      result_.memory.push_back({id,
                                node.id,
                                cpus.size(),
                                buffer.bandwidth(cpus, time),
                                {},
                                std::ranges::any_of(plan_.ranks, has_both)});
      last_cores.push_back(cpus.ids().back());  // The first one has more of the system's work.
    }
    for (auto at = first; const Reading& latency : buffer.latencies(last_cores, time)) {
      result_.memory[at++].latency = latency;
    }
  }

  void measure_copies() {
    std::map<int, NodeSet> planned;
    for (const RankPlan& rank : plan_.ranks) {
      for (const PlannedGpu& gpu : rank.gpus) planned[gpu.id] |= rank.numa_nodes;
    }
    if (planned.empty()) throw Error("the job has none");
    const GpuCopier copier(topology_.vendor);

    const std::uint64_t size =
        std::min(copy_bytes, kernel::memory_headroom() / 4 / std::max(length(nodes_), 1));
    std::list<std::pair<const NumaNode*, NodeBuffer>> buffers;
    for (const NumaNode* node : nodes_) {
      buffers.emplace_back(std::piecewise_construct, std::tuple(node),
                           std::tuple(size, node->id, cpus_for(*node)));
      if (!is_in_place(buffers.back().second, *node)) buffers.pop_back();
    }
    const Seconds time = time_for_each(planned.size() * buffers.size());
    for (const auto& [gpu, near] : planned) {
      try {
        measure_gpu(copier, require_gpu(topology_, gpu), near, buffers, time);
      } catch (const Error& error) {
        result_.warnings.push_back(fmt::format("GPU {} is left out: {}", gpu, error.what()));
      }
    }
  }

  void measure_gpu(const GpuCopier& copier, const Gpu& gpu, const NodeSet& near,
                   const std::list<std::pair<const NumaNode*, NodeBuffer>>& buffers, Seconds time) {
    const auto context = copier.select(gpu.pci);
    const SavedBinding ours;
    for (const auto& [node, buffer] : buffers) {
      kernel::set_affinity(cpus_for(*node));
      const auto [to, from] = copier.measure(buffer.bytes(), time);
      result_.copies.push_back({gpu.id, node->id, to, from, near.contains(node->id)});
    }
  }

  const Topology& topology_;
  const Plan& plan_;
  const NodeSettings settings_ = read_node_settings(topology_);
  /// One CPU of each of the job's cores, by NUMA node.
  std::map<int, CpuSet> cores_;
  /// Those whose memory the job may use.
  std::vector<const NumaNode*> nodes_;
  BenchResult result_;
};

}  // namespace

BenchResult run_bench(const Topology& topology, const Plan& plan) {
  return Bench(topology, plan).run();
}

}  // namespace rankbind
