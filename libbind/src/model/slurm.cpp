#include "model/slurm.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "base/host_list.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"

namespace rankbind::slurm {
namespace {

IdSet gpu_numbers(const std::string& list) {
  return list.find_first_not_of("0123456789,-") == std::string::npos ? IdSet::parse(list) : IdSet();
}

/// One entry of SLURM_CPU_BIND_LIST: a hexadecimal mask, or under map_cpu a CPU's number.
std::optional<CpuSet> parse_binding(std::string_view entry, bool is_mask) {
  const bool hexadecimal = entry.starts_with("0x") || entry.starts_with("0X");
  if (hexadecimal) entry.remove_prefix(2);
  if (!is_mask) {
    const auto cpu = parse_integer<std::uint16_t>(entry, hexadecimal ? 16 : 10);
    return cpu ? std::optional(CpuSet{*cpu}) : std::nullopt;
  }
  if (entry.empty() || length(entry) > CpuSet::max_id / 4) return std::nullopt;
  CpuSet cpus;
  for (int place = 0; place < length(entry); ++place) {
    const auto digit = parse_integer(entry.substr(entry.size() - 1 - place, 1), 16);
    if (!digit) return std::nullopt;
    for (int bit = 0; bit < 4; ++bit) {
      if ((*digit >> bit & 1) != 0) cpus.insert(4 * place + bit);
    }
  }
  return cpus;
}

}  // namespace

bool is_task(const Environment& environment) {
  constexpr std::uint32_t first_special_step = 0xfffffff0;  // batch, extern and interactive
  const auto step = parse_integer<std::uint32_t>(value_of(environment, "SLURM_STEP_ID"));
  return environment.contains("SLURM_STEP_TASKS_PER_NODE") && step && *step < first_special_step;
}

int allocated_nodes(const Environment& environment) {
  if (!environment.contains("SLURM_JOB_ID")) return 0;
  const auto count = lookup(environment, "SLURM_JOB_NUM_NODES");
  return parse_integer(count.value_or(value_of(environment, "SLURM_NNODES"))).value_or(0);
}

std::vector<int> expand_counts(std::string_view name, std::string_view list) {
  std::vector<int> counts;
  for (const auto entry : split(list, ',')) {
    const auto open = entry.find("(x");
    const auto count = parse_integer(entry.substr(0, open));
    std::optional<int> repeats = 1;
    if (open != std::string_view::npos) {
      const auto digits = entry.substr(open + 2);
      repeats = digits.ends_with(')') ? parse_integer(digits.substr(0, digits.size() - 1)) : 0;
    }
    if (!count || *count < 0 || repeats.value_or(0) < 1 || *repeats > max_nodes - length(counts)) {
      reject("{}={} is not a list of counts such as 2(x3),1", name, quote(list));
    }
    counts.insert(counts.end(), *repeats, *count);
  }
  return counts;
}

std::optional<int> tasks_on_node(const Environment& environment) {
  constexpr std::string_view name = "SLURM_STEP_TASKS_PER_NODE";
  const auto counts = expand_counts(name, value_of(environment, name));
  const int node = number_in(environment, "SLURM_NODEID").value_or(-1);
  if (node >= 0 && node < length(counts)) return counts[node];
  if (counts.size() == 1) return counts[0];
  const int tasks = length(split(value_of(environment, "SLURM_GTIDS"), ','));
  return tasks > 0 ? std::optional(tasks) : std::nullopt;
}

std::optional<CpuSet> step_cpus(const Environment& environment, int tasks) {
  const std::string type = value_of(environment, "SLURM_CPU_BIND_TYPE");
  const bool is_mask = type.starts_with("mask_cpu");
  if (!is_mask && !type.starts_with("map_cpu")) return std::nullopt;

  const std::string list = value_of(environment, "SLURM_CPU_BIND_LIST");
  CpuSet all;
  // A list that the user gave may go on past the last task, to CPUs that nobody was given.
  for (const auto entry : split(list, ',')) {
    if (tasks <= 0) break;
    const auto star = entry.find('*');
    const auto cpus = parse_binding(entry.substr(0, star), is_mask);
    const auto repeats = star == std::string_view::npos ? 1 : parse_integer(entry.substr(star + 1));
    if (!cpus || repeats.value_or(0) < 1) {
      reject("SLURM_CPU_BIND_LIST={} is not a list of CPU masks or numbers", quote(list));
    }
    all |= *cpus;
    tasks -= *repeats;
  }
  return all.empty() ? std::nullopt : std::optional(all);
}

IdSet step_gpus(const Environment& environment) {
  return gpu_numbers(value_of(environment, "SLURM_STEP_GPUS"));
}

IdSet batch_node_gpus(const Environment& environment) {
  return gpu_numbers(value_of(environment, "SLURM_JOB_GPUS"));
}

int step_gpu_count(const Environment& environment) {
  return std::max(step_gpus(environment).size(),
                  number_in(environment, "SLURM_GPUS_ON_NODE").value_or(0));
}

int gpus_in(std::string_view resources) {
  int total = 0;
  for (auto entry : split(resources, ',')) {
    // Slurm 22.05 writes "gres:gpu:2", 23.11 "gres/gpu:2" and 24.05 "gres/gpu=2".
    if (entry.starts_with("gres:") || entry.starts_with("gres/")) entry.remove_prefix(5);
    if (entry.substr(0, entry.find_first_of(":=")) != "gpu") continue;
    total += parse_integer<std::uint16_t>(entry.substr(entry.find_last_of(":=") + 1)).value_or(1);
  }
  return total;
}

int gpus_per_task(const Environment& environment) {
  const auto before_23_11 = lookup(environment, "SLURM_GPUS_PER_TASK");
  if (!before_23_11) return gpus_in(value_of(environment, "SLURM_TRES_PER_TASK"));
  int total = 0;
  for (const auto type : split(*before_23_11, ',')) total += gpus_in(fmt::format("gpu:{}", type));
  return total;
}

std::string first_host(std::string_view list) {
  const Words hosts = expand_host_list(list, max_nodes);
  return hosts.empty() ? "" : hosts.front();
}

}  // namespace rankbind::slurm
