#include "plan/nic_choice.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <functional>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"

namespace rankbind {
namespace {

bool is_up(const Nic* nic) { return !nic->active_ports.empty(); }

Nics nics_matching(const Topology& topology, const std::string& pattern) {
  Nics all;
  Nics matches;
  for (const Nic& nic : topology.nics) {
    all.push_back(&nic);
    if (fnmatch(pattern.c_str(), nic.name.c_str(), 0) == 0) matches.push_back(&nic);
  }
  if (matches.empty()) {
    reject("no NIC matches {}; this node has {}", quote(pattern),
           all.empty() ? "none" : join(names_of(all), ", "));
  }
  if (std::ranges::none_of(matches, is_up)) {
    reject("every NIC that matches {} is down: {}", quote(pattern), join(names_of(matches), ", "));
  }
  return matches;
}

template <typename Test>
void pass_over(NicCandidates& candidates, std::string_view why, Test test) {
  Nics dropped;
  std::ranges::copy_if(candidates.nics, std::back_inserter(dropped), test);
  if (dropped.empty()) return;
  std::erase_if(candidates.nics, test);
  candidates.reasons.push_back(fmt::format("not using {}: {}", join(names_of(dropped)), why));
}

}  // namespace

NicCandidates candidate_nics(const Topology& topology, const Words& patterns) {
  Nics named;
  for (const auto& pattern : patterns) {
    for (const Nic* nic : nics_matching(topology, pattern)) named.push_back(nic);
  }
  NicCandidates candidates;
  for (const Nic& nic : topology.nics) {
    if (patterns.empty() ? nic.kind != NicKind::ethernet : contains(named, &nic)) {
      candidates.nics.push_back(&nic);
    }
  }
  pass_over(candidates, "no active port", std::not_fn(is_up));
  if (patterns.empty()) {
    // These are management ports and NVLink controllers, which look like NICs.
    double fastest = 0;
    for (const Nic* nic : candidates.nics) fastest = std::max(fastest, nic->bandwidth);
    pass_over(candidates, "under a quarter of the fastest NIC's PCIe bandwidth",
              [&](const Nic* nic) { return nic->bandwidth > 0 && nic->bandwidth < fastest / 4; });
  }
  return candidates;
}

NearestNics nearest_nics(const Topology& topology, const Nics& candidates, const Locality& place) {
  NearestNics nearest;
  for (const Nic* nic : candidates) {
    const Closeness how_close = closeness(topology, place, nic->locality);
    if (how_close < nearest.closeness) nearest = {{}, how_close};
    if (how_close == nearest.closeness) nearest.nics.push_back(nic);
  }
  return nearest;
}

std::vector<NearestNics> assign_nics(const Topology& topology, const Nics& candidates,
                                     const std::vector<const Locality*>& users) {
  std::vector<NearestNics> shares(users.size());
  std::map<Nics, std::vector<int>> sharers;
  for (int user = 0; user < length(users); ++user) {
    const bool as_before = user > 0 && *users[user] == *users[user - 1];
    shares[user] = as_before ? shares[user - 1] : nearest_nics(topology, candidates, *users[user]);
    if (!shares[user].nics.empty()) sharers[shares[user].nics].push_back(user);
  }
  for (const auto& [nics, group] : sharers) {
    for (int i = 0; i < length(group); ++i) {
      const int first = run_start(i, length(group), length(nics));
      const int end = std::max(first + 1, run_start(i + 1, length(group), length(nics)));
      shares[group[i]].nics.assign(nics.begin() + first, nics.begin() + end);
    }
  }
  return shares;
}

Words names_of(const Nics& nics) {
  Words names;
  for (const Nic* nic : nics) names.push_back(nic->name);
  return names;
}

}  // namespace rankbind
