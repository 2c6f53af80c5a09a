#include "plan/shares.hpp"

#include <algorithm>
#include <deque>
#include <map>

#include "base/lists.hpp"

namespace rankbind {
namespace {

using Shares = std::vector<Share*>;

CpuSet gpuless_nodes_on_socket(const Topology& topology, const CpuSet& near) {
  CpuSet cpus = whole_sockets(topology, near);
  for (const auto& node : topology.numa_nodes) {
    const auto on_node = [&](const Gpu& gpu) { return gpu.locality.cpus.intersects(node.cpus); };
    if (std::ranges::any_of(topology.gpus, on_node)) cpus -= node.cpus;
  }
  return cpus;
}

/// Without GPUs, whole NUMA nodes beat exactly even shares, if the nodes are of about one size.
void claim_without_gpus(const Topology& topology, const CpuLayout& layout, const Request& request,
                        const CpuSet& pool, const Shares& shares) {
  std::vector<Unit> nodes;
  for (const Unit& core : layout.units(pool, Grain::core)) {
    const int node = core.domain[Unit::numa_node];
    if (nodes.empty() || nodes.back().domain[Unit::numa_node] != node) nodes.push_back(core);
    nodes.back().cpus |= core.cpus;
  }
  std::vector<int> sizes;
  sizes.reserve(nodes.size());
  for (const Unit& node : nodes) sizes.push_back(layout.cores_of(node.cpus).size());
  const auto [smallest, largest] = std::ranges::minmax(sizes);
  const int each = length(shares) / length(nodes);
  const bool by_node = each * length(nodes) == length(shares) && each <= smallest &&
                       4 * smallest >= 3 * largest && !request.cores_per_rank &&
                       request.cores != CoreMode::shared;
  for (int i = 0; i < length(shares); ++i) {
    shares[i]->claim.near = by_node ? nodes[i / each].cpus : topology.cpus;
  }
}

/// Deals to every usable GPU, busy or not, and then cuts each GPU's CPUs among its ranks.
std::vector<CpuSet> deal_per_gpu(const Topology& topology, const CpuLayout& layout,
                                 const CpuDealer& dealer, const Shares& shares) {
  std::map<const Gpu*, std::vector<int>> users;
  for (const Gpu* gpu : usable_gpus(topology)) users[gpu];
  for (int i = 0; i < length(shares); ++i) {
    for (const Device& device : shares[i]->team) users[device.gpu].push_back(i);
  }
  std::vector<Claim> claims;
  claims.reserve(users.size());
  for (const auto& entry : users) claims.push_back({entry.first->locality.cpus, {}});
  const auto of_gpu = dealer.deal(claims);

  std::vector<CpuSet> cpus(shares.size());
  for (int gpu = 0; const auto& entry : users) {
    const std::vector<int>& ranks = entry.second;
    const auto parts = layout.divide(of_gpu[gpu++], std::max(length(ranks), 1));
    for (int i = 0; i < length(ranks); ++i) cpus[ranks[i]] |= parts[i];
  }
  return cpus;
}

void deal_cpus(const Topology& topology, const CpuLayout& layout, const Request& request,
               const CpuSet& pool, const Shares& shares) {
  const CpuDealer dealer(topology, layout, pool);
  std::vector<Claim> claims;
  for (const Share* share : shares) claims.push_back(share->claim);

  const bool per_gpu = request.cores == CoreMode::per_gpu && !shares[0]->team.empty();
  std::vector<CpuSet> cpus;
  if (request.cores == CoreMode::shared) {
    for (const Claim& claim : claims) cpus.push_back(dealer.everything_near(claim.near));
  } else if (per_gpu) {
    cpus = deal_per_gpu(topology, layout, dealer, shares);
  } else {
    cpus = dealer.deal(claims);
  }
  if (request.cores_per_rank && per_gpu) {
    for (CpuSet& share : cpus) share = dealer.trim(share, *request.cores_per_rank);
  } else if (request.cores_per_rank) {
    dealer.resize(cpus, claims, *request.cores_per_rank);
  }
  for (int i = 0; i < length(shares); ++i) shares[i]->cpus = std::move(cpus[i]);
}

void mark_overlaps(const CpuLayout& layout, std::vector<Share>& shares) {
  struct Tally {
    IdSet once, twice;
    void add(const IdSet& ids) {
      twice |= once & ids;
      once |= ids;
    }
  } cpus, cores;
  for (const Share& share : shares) {
    cpus.add(share.cpus);
    cores.add(layout.cores_of(share.cpus));
  }
  if (cores.twice.empty()) return;
  for (Share& share : shares) {
    share.shares_cpu = cpus.twice.intersects(share.cpus);
    share.shares_core = cores.twice.intersects(layout.cores_of(share.cpus));
  }
}

/// Each GPU of a rank draws NICs for itself. A rank without one draws from where its CPUs are.
void deal_nics_to(const Topology& topology, const Nics& nics, const Shares& shares) {
  std::deque<Locality> cpu_places;
  std::vector<const Locality*> users;
  Shares owners;
  for (Share* share : shares) {
    for (const Device& device : share->team) users.push_back(&device.gpu->locality);
    if (share->team.empty()) users.push_back(&cpu_places.emplace_back(Locality{share->cpus, {}}));
    owners.resize(users.size(), share);
  }
  const auto dealt = deal_nics(topology, nics, users);
  for (int user = 0; user < length(users); ++user) {
    NicShare& own = owners[user]->nics;
    if (own.nics.empty() || dealt[user].closeness > own.closeness) {
      own.closeness = dealt[user].closeness;
    }
    for (const Nic* nic : dealt[user].nics) append_unique(own.nics, nic);
  }
}

}  // namespace

std::vector<Share> deal_shares(const Topology& topology, const CpuLayout& layout,
                               const Request& request, const CpuSet& pool, const Nics& nics,
                               std::vector<Team> teams) {
  std::vector<Share> shares(teams.size());
  Shares in_order;
  for (int rank = 0; rank < length(teams); ++rank) {
    Share& share = *in_order.emplace_back(&shares[rank]);
    share.team = std::move(teams[rank]);
    share.claim.near = near_cpus(share.team);
    if (request.cores == CoreMode::socket) {
      share.claim.extra = gpuless_nodes_on_socket(topology, share.claim.near);
    }
  }
  if (shares[0].team.empty()) {
    claim_without_gpus(topology, layout, request, pool, in_order);
  } else {
    // Ranks of one GPU become neighbours, and a GPU's share does not depend on the mask's order.
    std::ranges::stable_sort(in_order, {}, [](const Share* one) { return one->team[0].gpu->id; });
  }
  deal_cpus(topology, layout, request, pool, in_order);
  if (request.cores != CoreMode::shared) mark_overlaps(layout, shares);
  if (!nics.empty()) deal_nics_to(topology, nics, in_order);
  return shares;
}

MemoryChoice choose_memory(const Topology& topology, const CpuSet& cpus) {
  const NodeSet home = home_nodes(topology, cpus);
  MemoryChoice choice{home & topology.allowed_nodes, home - topology.allowed_nodes};
  if (!choice.nodes.empty()) return choice;
  std::map<int, NodeSet> by_distance;
  for (const auto& node : topology.numa_nodes) {
    if (!node.cpus.empty() && topology.allowed_nodes.contains(node.id)) {
      by_distance[numa_distance(topology, home, node)].insert(node.id);
    }
  }
  if (!by_distance.empty()) choice.nodes = by_distance.begin()->second;
  return choice;
}

}  // namespace rankbind
