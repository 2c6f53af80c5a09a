#include "measure/host_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <barrier>
#include <bit>
#include <future>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "process/apply.hpp"

namespace rankbind {
namespace {

using SteadyClock = std::chrono::steady_clock;

/// Runs `work(part, parts)` on a thread pinned to each of the CPUs.
template <typename Work>
void on_each_cpu(const CpuSet& cpus, Work work) {
  std::vector<std::future<void>> threads;
  const SavedBinding ours;
  for (int part = 0; const int cpu : cpus.ids()) {
    kernel::set_affinity({cpu});  // The thread inherits it.
    threads.push_back(std::async(std::launch::async, work, part++, cpus.size()));
  }
  for (auto& thread : threads) thread.get();
}

template <typename Item>
std::span<Item> part_of(std::span<std::byte> bytes, int part, int parts) {
  constexpr std::size_t alignment = 4096;
  const std::size_t size = bytes.size() / parts / alignment * alignment;
  return {reinterpret_cast<Item*>(bytes.data() + part * size), size / sizeof(Item)};
}

constexpr std::size_t triad_chunk = 4096;

/// A count that is known lets the compiler use vectors.
void triad(double* __restrict sum, const double* __restrict first,
           const double* __restrict second) {
  for (std::size_t at = 0; at < triad_chunk; ++at) sum[at] = first[at] + 3.0 * second[at];
}

}  // namespace

Reading Reading::of(std::vector<double> samples) {
  std::ranges::sort(samples);
  return {samples[samples.size() / 2], samples.front(), samples.back()};
}

NodeBuffer::NodeBuffer(std::size_t bytes, int node, const CpuSet& cpus) : node_(node) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw_errno("cannot get {} MiB of memory", bytes >> 20);
  bytes_ = {static_cast<std::byte*>(start), bytes};
  madvise(start, bytes, MADV_HUGEPAGE);

  // A strict policy would have us killed if the node is full.
  const kernel::SavedPolicy ours;
  has_policy_ = kernel::set_memory_policy({NumaPolicy::Mode::preferred, {node}});
  on_each_cpu(cpus, [&](int part, int parts) {
    std::ranges::fill(part_of<double>(bytes_, part, parts), 1.0);
  });
  constexpr std::size_t remainder = 4096;
  std::ranges::fill(bytes_.last(std::min(bytes, cpus.size() * remainder)), std::byte{});
}

NodeBuffer::~NodeBuffer() { munmap(bytes_.data(), bytes_.size()); }

std::optional<double> NodeBuffer::part_on_node() const {
  constexpr std::size_t stride = 256 << 10;
  const auto nodes = kernel::nodes_of_pages(bytes_, stride);
  if (!nodes) return std::nullopt;
  return static_cast<double>(std::ranges::count(*nodes, node_)) / length(*nodes);
}

Reading NodeBuffer::bandwidth(const CpuSet& cpus, Seconds time) const {
  std::array<std::atomic<double>, bench_rounds> sums{};
  std::barrier together(cpus.size());
  on_each_cpu(cpus, [&](int part, int parts) {
    const auto own = part_of<double>(bytes_, part, parts);
    // The arrays are staggered, so that they do not meet in one set of a cache.
    constexpr std::size_t stagger = 136;
    const std::size_t chunks = (own.size() - 2 * stagger) / 3 / triad_chunk;
    const std::size_t apart = chunks * triad_chunk + stagger;
    std::size_t done = 0;
    for (auto& sum : sums) {
      together.arrive_and_wait();
      const auto start = SteadyClock::now();
      const std::size_t before = done;
      Seconds taken{};
      do {
        double* at = &own[done++ % chunks * triad_chunk];
        triad(at, at + apart, at + 2 * apart);
      } while (done % 8 != 0 || (taken = SteadyClock::now() - start) < time / bench_rounds);
      sum +=
          3e-9 * sizeof(double) * triad_chunk * static_cast<double>(done - before) / taken.count();
    }
  });
  return Reading::of({sums.begin(), sums.end()});
}

std::vector<Reading> NodeBuffer::latencies(const std::vector<int>& cpus, Seconds time) const {
  struct alignas(128) Line {  // Some processors fetch lines in pairs.
    const Line* volatile next;
  };
  auto lines = part_of<Line>(bytes_, 0, 1);
  lines = lines.first(std::bit_floor(lines.size()));
  // This generator visits every line once, in an order that no prefetcher follows.
  for (std::size_t at = 0; at < lines.size(); ++at) {
    lines[at].next = &lines[(at * 6364136223846793005U + 1442695040888963407U) % lines.size()];
  }

  std::vector<Reading> readings;
  const Line* line = lines.data();
  const SavedBinding ours;
  for (const int cpu : cpus) {
    kernel::set_affinity({cpu});
    std::vector<double> samples(bench_rounds);
    for (double& sample : samples) {
      constexpr int batch = 2000;
      const auto start = SteadyClock::now();
      Seconds taken{};
      double loads = 0;
      for (; taken < time / bench_rounds; taken = SteadyClock::now() - start) {
        for (int load = 0; load < batch; ++load) line = line->next;
        loads += batch;
      }
      sample = 1e9 * taken.count() / loads;
    }
    readings.push_back(Reading::of(std::move(samples)));
  }
  return readings;
}

}  // namespace rankbind
