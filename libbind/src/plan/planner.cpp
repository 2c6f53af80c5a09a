#include "plan/planner.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "plan/rank_environment.hpp"
#include "plan/rank_groups.hpp"

namespace rankbind {
namespace {

void check_request(const Request& request) {
  if (request.ranks && (*request.ranks < 1 || *request.ranks > Request::max_ranks)) {
    reject("a node takes from 1 to {} ranks, not {}", Request::max_ranks, *request.ranks);
  }
  if (request.gpus_per_rank < 1) reject("a rank needs at least 1 GPU, if there are any");
  if (request.cores_per_rank && *request.cores_per_rank < 1) reject("a rank needs at least 1 core");
  if (request.cores_per_rank && request.cores == CoreMode::shared) {
    reject("--cores-per-rank gives ranks their own cores, so it contradicts --cores shared");
  }
}

/// One line for each distinct warning, naming the ranks that have it.
void gather_warnings(Plan& plan) {
  for (const RankGroup& group : group_ranks(plan, &RankPlan::warnings)) {
    const bool all = plan.ranks.size() > 1 && group.ranks.size() == length(plan.ranks);
    plan.warnings.push_back(
        fmt::format("{}: {}", all ? "every rank" : "local " + group.who(), group.text));
  }
}

}  // namespace

Planner::Planner(const Topology& topology, Request request)
    : topology_(topology), request_(std::move(request)), layout_(topology) {
  check_request(request_);
  request_.environment = users_environment(std::move(request_.environment));
  choose_pool();
  choose_gpu_groups();
  const int nodes = std::max(home_nodes(topology_, pool_).size(), 1);
  ranks_ = request_.ranks.value_or(gpu_groups_.empty() ? nodes : length(gpu_groups_));
  if (!request_.ranks) {
    reasons_.push_back(gpu_groups_.empty()
                           ? "one rank for each NUMA node, as there is no GPU to use"
                           : count_of(length(gpu_groups_[0]), "GPU") +
                                 " for each rank, and as many ranks as that allows");
  }
  auto candidates = candidate_nics(topology_, request_.nics);
  if (request_.bind_to.network) {
    nics_ = std::move(candidates.nics);
    reasons_.insert(reasons_.end(), candidates.reasons.begin(), candidates.reasons.end());
  }
}

void Planner::choose_pool() {
  pool_ = request_.pool.value_or(topology_.allowed_cpus) & topology_.allowed_cpus;
  if (pool_.empty()) {
    reject("the job owns CPUs {}, and the topology allows none of them (only {})",
           request_.pool.value_or(CpuSet()).str(), topology_.allowed_cpus.str());
  }
  if (const auto& cpus = request_.cpus) {
    if (!topology_.cpus.includes(*cpus)) {
      reject("CPUs {} do not exist; this node has CPUs {}", (*cpus - topology_.cpus).str(),
             topology_.cpus.str());
    }
    const auto fault = fmt::format("--cpus names CPUs {} that the job does not own; it owns {}",
                                   (*cpus - pool_).str(), pool_.str());
    if (!cpus->intersects(pool_)) throw InputError(fault);
    if (!pool_.includes(*cpus)) warnings_.push_back(fault);
    pool_ &= *cpus;
  }
  if (!request_.smt) {
    for (const CpuUnit& core : layout_.units(std::exchange(pool_, {}), Granularity::core)) {
      pool_.insert(core.cpus.first());
    }
  }
}

void Planner::choose_gpu_groups() {
  const VisibleGpus visible = visible_gpus(topology_, request_.environment);
  for (const auto* remark : {&visible.fault, &visible.doubt}) {
    if (!remark->empty()) warnings_.push_back(*remark);
  }
  if (!visible.masks.empty()) {
    reasons_.push_back(fmt::format("{} shows {}", visible.masks,
                                   visible.devices.empty() ? "no GPU" : describe(visible.devices)));
  }
  if (const auto withheld = topology_.gpus.size() - usable_gpus(topology_).size(); withheld > 0) {
    reasons_.push_back(fmt::format("the driver, container or device cgroup withholds {}",
                                   count_of(static_cast<int>(withheld), "GPU")));
  }

  devices_ = choose_gpus(topology_, visible, request_.gpus);
  if (request_.gpus_per_rank > std::max(length(devices_), 1)) {
    reject("each rank needs {} GPUs, but the job has {}", request_.gpus_per_rank, devices_.size());
  }
  gpu_groups_ = group_gpus(topology_, devices_, request_.gpus_per_rank, !request_.gpus.empty());
  const VendorTraits& vendor = traits(topology_.vendor);
  if (!vendor.mask.ordered && request_.visible == Visibility::rotate) {
    reject("--visible rotate cannot work on {} GPUs, whose mask has no order; use own or all",
           vendor.name);
  }
}

std::vector<Share> Planner::assign() const {
  std::vector<RankGpus> groups(ranks_);
  for (int rank = 0; rank < ranks_ && !gpu_groups_.empty(); ++rank) {
    groups[rank] =
        gpu_groups_[gpu_group_of_rank(rank, ranks_, length(gpu_groups_), request_.mapping)];
  }
  return assign_shares(topology_, layout_, request_, pool_, nics_, std::move(groups));
}

MaskSetting Planner::mask_for(const RankGpus& gpus) const {
  if (gpus.empty()) return {};
  if (request_.visible == Visibility::all) return mask_showing(topology_, devices_);
  std::vector<Device> shown = gpus;
  if (request_.visible == Visibility::rotate) {
    auto others = devices_;
    std::rotate(others.begin(), std::ranges::find(others, gpus[0]), others.end());
    for (const Device& device : others) append_unique(shown, device);
  }
  return mask_showing(topology_, std::move(shown));
}

Idle Planner::idle_after(const std::vector<Share>& shares) const {
  CpuSet cpus = request_.bind_to.cpu ? pool_ : CpuSet();
  Nics nics = nics_;
  IdSet gpus;
  for (const Device& device : devices_) gpus.insert(device.gpu->id);
  for (const Share& share : shares) {
    cpus -= share.cpus;
    for (const Nic* nic : share.nics.nics) std::erase(nics, nic);
    for (const Device& device : share.gpus) gpus -= {device.gpu->id};
  }
  return {cpus, gpus.ids(), names_of(nics)};
}

Plan Planner::whole() const {
  const auto shares = assign();
  Plan plan{{}, pool_, idle_after(shares), reasons_, warnings_};
  std::vector<MaskSetting> masks(std::max(length(gpu_groups_), 1));
  std::ranges::transform(gpu_groups_, masks.begin(),
                         [&](const RankGpus& gpus) { return mask_for(gpus); });
  plan.ranks.reserve(shares.size());
  for (int rank = 0; rank < ranks_; ++rank) {
    const auto& mask = masks[gpu_group_of_rank(rank, ranks_, length(masks), request_.mapping)];
    plan.ranks.push_back(describe_rank(rank, shares[rank], mask));
  }
  gather_warnings(plan);
  return plan;
}

RankPlan Planner::one_rank(int local_rank) const {
  const Share share = assign().at(local_rank);
  return describe_rank(local_rank, share, mask_for(share.gpus));
}

RankPlan Planner::one_rank(int local_rank, const GpuOccupancy& occupancy) const {
  std::vector<RankGpus> groups;
  for (const Gpu* gpu : occupancy.busy)
    groups.insert(groups.end(), occupancy.ranks_per_gpu, {{gpu, ""}});
  Request everyone = request_;
  everyone.cores_per_rank.reset();
  // per-gpu divides the cores among the GPUs that this process may use, and under a device cgroup
  // those differ from rank to rank. Dividing them among the busy GPUs does the same for all ranks.
  if (everyone.cores == CoreMode::per_gpu) everyone.cores = CoreMode::split;
  const auto shares = assign_shares(topology_, layout_, everyone, pool_, nics_, std::move(groups));

  Share own{devices_, {}, {}, {{}, Closeness::pcie_switch}};
  for (int i = occupancy.place; i < length(shares); i += occupancy.ranks_per_gpu) {
    const Share& share = shares[i];
    if (std::ranges::find(devices_, share.gpus[0].gpu, &Device::gpu) == devices_.end()) continue;
    own.wanted = {own.wanted.near | share.wanted.near, own.wanted.extra | share.wanted.extra};
    own.cpus |= share.cpus;
    for (const Nic* nic : share.nics.nics) append_unique(own.nics.nics, nic);
    own.nics.closeness = std::max(own.nics.closeness, share.nics.closeness);
    own.overlaps_core |= share.overlaps_core;
    own.overlaps_cpu |= share.overlaps_cpu;
  }
  if (request_.cores_per_rank) {
    own.cpus = CpuAllocator(topology_, layout_, pool_).trim(own.cpus, *request_.cores_per_rank);
  }
  return describe_rank(local_rank, own, mask_showing(topology_, devices_));
}

Plan plan(const Topology& topology, const Request& request) {
  return Planner(topology, request).whole();
}

}  // namespace rankbind
