#include "check/examine.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "check/process_faults.hpp"
#include "plan/plan_json.hpp"
#include "plan/rank_environment.hpp"
#include "plan/shares.hpp"

namespace rankbind {
namespace {

Topology as_seen_by(const Process& process, Topology node) {
  if (!process.inspected) return node;
  const ThreadsAndPages& inspected = *process.inspected;
  node.allowed_cpus =
      inspected.allowed_cpus.empty() ? node.cpus : inspected.allowed_cpus & node.cpus;
  if (!inspected.allowed_nodes.empty()) node.allowed_nodes = inspected.allowed_nodes;
  for (const auto& name : inspected.interfaces) {
    if (std::ranges::count(node.nics, name, &Nic::name) > 0) continue;
    node.nics.push_back({.name = name, .kind = NicKind::ethernet, .active_ports = {1}});
  }
  return node;
}

IdSet gpus_in_use(const Topology& topology, const Process& process) {
  if (!process.inspected) return {};
  const auto& files = process.inspected->gpu_files;
  IdSet ids;
  for (const Gpu& gpu : topology.gpus) {
    if (files.contains(gpu.pci) || (gpu.minor && files.contains(*gpu.minor))) ids.insert(gpu.id);
  }
  // To have them all open is to have listed them, and says nothing that the mask does not.
  return ids.size() > 1 && ids.size() == length(topology.gpus) ? IdSet() : ids;
}

IdSet planned_gpus(const RankPlan& plan, const Topology& topology) {
  IdSet ids;
  for (const PlannedGpu& planned : plan.gpus) {
    const Gpu* gpu = find_gpu(topology, planned.id);
    if (gpu != nullptr && gpu->pci == planned.pci) ids.insert(gpu->id);
  }
  return ids;
}

struct Verdict {
  Report report;
  GpuUse use;
  /// Where its pages belong.
  NodeSet nodes;
};

Verdict against_file(const Topology& topology, const Process& process,
                     const CheckCriteria& criteria, const IdSet& open) {
  const GpuUse natural = find_gpu_use(topology, process.seen, process.member, {{}, open});
  const Expectation& expected =
      choose_expectation(criteria.file, topology, process, natural, criteria.gpu_id);
  const GpuUse use =
      find_gpu_use(topology, process.seen, process.member, {gpus_here(expected, topology), open});
  return {validate(expected, topology, process, use), use, expected.nodes};
}

Verdict against_plan(const Topology& topology, const Process& process, const RankPlan& plan,
                     const IdSet& open) {
  GpuUse use =
      find_gpu_use(topology, process.seen, process.member, {planned_gpus(plan, topology), open});
  Report report = validate(plan, process.seen);
  // The mask may be as planned, and yet be broken, or be ignored by the program.
  const bool knows_better = plan.gpus.empty() || !open.empty();
  if (use.check.status == Status::fail && knows_better) report.gpu = use.check;
  // The team is in order of id, but RANKBIND_DEVICE selects the plan's first GPU.
  std::stable_partition(use.gpus.begin(), use.gpus.end(), [&](const Device& device) {
    return !plan.gpus.empty() && device.gpu->id == plan.gpus[0].id;
  });
  use.ordinal = number_in(process.seen.environment, "RANKBIND_DEVICE").value_or(0);
  use.certain = report.gpu.status == Status::pass;
  return {report, use, plan.numa_nodes};
}

Verdict against_topology(const Topology& topology, const Process& process, const GpuClues& clues) {
  const GpuUse use = find_gpu_use(topology, process.seen, process.member, clues);
  const CpuSet near = use.gpus.empty() ? process.seen.cpus : near_cpus(use.gpus);
  return {validate(topology, process.seen, process.member, use), use,
          choose_memory(topology, near).nodes};
}

/// Whether the cores are all that the process may use of some NUMA nodes, or of some L3 caches.
bool roams(const Topology& topology, const CpuLayout& layout, const CpuSet& cpus) {
  CpuSet nodes;
  CpuSet caches;
  for (const NumaNode& node : topology.numa_nodes) {
    if (node.cpus.intersects(cpus)) nodes |= node.cpus;
  }
  for (const CpuSet& cache : topology.l3_caches) {
    if (cache.intersects(cpus)) caches |= cache;
  }
  const IdSet cores = layout.cores_of(cpus & topology.cpus);
  return cores == layout.cores_of(nodes & topology.allowed_cpus) ||
         cores == layout.cores_of(caches & topology.allowed_cpus);
}

ResourceUse resource_use_of(const CheckedProcess& subject, const Verdict& verdict) {
  const auto& [seen, member, inspected] = subject.process;
  const Topology& topology = subject.topology;
  const Report& report = verdict.report;
  ResourceUse uses;
  if (member) {
    uses.launcher = member->launcher_process ? member->launcher_process->pid : 0;
    uses.local_size = member->local_size.value_or(0);
  }
  const bool has_planned_cpus = subject.plan && subject.plan->cpus == seen.cpus;
  uses.planned = subject.plan && (has_planned_cpus || !subject.plan->bind_to.cpu) &&
                 report.gpu.status != Status::fail;

  const CpuLayout layout(topology);
  if (!report.cpu.actual.empty() && (has_planned_cpus || !roams(topology, layout, seen.cpus))) {
    uses.cpus = seen.cpus;
    uses.cores = layout.cores_of(seen.cpus & topology.cpus);
    if (!uses.planned && uses.local_size <= layout.cores_of(topology.allowed_cpus).size()) {
      uses.near_cores = layout.cores_of(usable_near_cpus(subject));
    }
  }
  for (const auto& [gpu, part] : verdict.use.certain ? verdict.use.gpus : RankGpus()) {
    uses.gpus.push_back(std::to_string(gpu->id) + (part.empty() ? "" : "/" + part));
  }
  // Without a device cgroup, only Slurm's word says that the node's other GPUs are not the job's.
  const int usable = length(usable_gpus(topology));
  uses.gpus_available =
      std::min(usable, number_in(seen.environment, "SLURM_GPUS_ON_NODE").value_or(usable));
  if (inspected) {
    for (const auto* threads : {&inspected->threads, &inspected->helpers}) {
      for (const Thread& thread : *threads) {
        if (thread.busy) ++uses.busy[thread.cpus];
      }
    }
  }
  uses.nccl_nics = lookup(seen.environment, "NCCL_IB_HCA");
  return uses;
}

Record identify(const Process& process) {
  Record record;
  if (process.member) record.size = process.member->size;
  if (process.inspected) {
    record.pid = process.inspected->pid;
    record.name = process.inspected->name;
  }
  return record;
}

}  // namespace

Record examine(const Topology& node, const Process& process, const CheckCriteria& criteria) {
  const Topology topology = as_seen_by(process, node);
  const IdSet open = gpus_in_use(topology, process);
  std::optional<RankPlan> plan;
  if (const auto text = lookup(process.seen.environment, plan_variable)) plan = decode_rank(*text);

  Verdict verdict;
  if (!criteria.file.empty()) {
    verdict = against_file(topology, process, criteria, open);
  } else if (criteria.gpu_id) {
    verdict = against_topology(topology, process, {{*criteria.gpu_id}, open});
  } else {
    verdict = plan ? against_plan(topology, process, *plan, open)
                   : against_topology(topology, process, {{}, open});
  }
  const CheckedProcess subject{topology, process, verdict.use.gpus, plan, open};
  Report& report = verdict.report;
  if (process.inspected) check_threads_and_pages(report, subject, verdict.nodes);
  // A list may be just what the plan says, and name a port that has since gone down.
  const bool knows_nics = std::ranges::any_of(
      topology.nics, [](const Nic& nic) { return nic.kind != NicKind::ethernet; });
  if (report.network.status == Status::skipped ||
      (report.network.status == Status::pass && knows_nics)) {
    report.network = find_ucx_fault(topology, subject.gpus, process.seen).value_or(report.network);
  }

  Record record = identify(process);
  record.against_file = !criteria.file.empty();
  record.findings = find_process_faults(subject);
  record.uses = resource_use_of(subject, verdict);
  record.report = report;
  if (criteria.ask_cuda && !topology.gpus.empty() && !traits(topology.vendor).runs_cuda) {
    record.cuda = {Status::unavailable, "", "", "the node's GPUs are not NVIDIA's", ""};
  } else if (criteria.ask_cuda) {
    record.cuda = check_cuda(verdict.use, criteria.ask_cuda(verdict.use.ordinal));
  }
  return record;
}

Record unexamined(const Process& process, const std::string& reason) {
  Record record = identify(process);
  const Check unknown{Status::unavailable, "", "", "it could not be checked", ""};
  record.report = {std::nullopt, false, unknown, unknown, unknown, unknown};
  const bool forbidden = process.seen.environment.empty();
  record.findings = {{Severity::failure, "unreadable", reason,
                      forbidden ? "run the check as the process's owner, or as root" : ""}};
  return record;
}

}  // namespace rankbind
