#include "check/neighbours.hpp"

#include <algorithm>
#include <set>

#include "base/format.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"

namespace rankbind {
namespace {

void charge(Record& record, const Finding& finding) {
  // A line that `check --pid` wrote has been through this once.
  if (std::ranges::count(record.findings, finding.kind, &Finding::kind) == 0) {
    record.findings.push_back(finding);
  }
}

/// What one plan shares, it shares on purpose, and has warned of.
bool of_one_plan(const Neighbours& sharers) {
  return std::ranges::all_of(sharers, [&](const Record* one) {
    return one->footprint.planned && one->footprint.launcher == sharers[0]->footprint.launcher;
  });
}

/// The members of a set that several records hold by accident.
IdSet contested(const Neighbours& neighbours, IdSet Footprint::*set) {
  std::map<int, Neighbours> holders;
  for (Record* record : neighbours) {
    for (const int id : (record->footprint.*set).ids()) holders[id].push_back(record);
  }
  IdSet ids;
  for (const auto& [id, sharers] : holders) {
    if (sharers.size() > 1 && !of_one_plan(sharers)) ids.insert(id);
  }
  return ids;
}

void find_shared_cores(const Neighbours& neighbours) {
  const CpuSet cpus = contested(neighbours, &Footprint::cpus);
  const IdSet cores = contested(neighbours, &Footprint::cores);
  IdSet taken;
  for (const Record* record : neighbours) taken |= record->footprint.cores;
  for (Record* record : neighbours) {
    const Footprint& own = record->footprint;
    const char* fix = own.planned ? "give each launch --cores per-gpu"
                                  : "give each rank cores of its own: rankbind PROGRAM";
    if (own.cpus.intersects(cpus)) {
      charge(*record,
             {Severity::failure, "shared-cores",
              fmt::format("{} bound to the same cores (CPUs {})",
                          own.planned ? "ranks of separate launches are" : "several ranks are",
                          (own.cpus & cpus).str()),
              fix});
    } else if (own.cores.intersects(cores) && !taken.includes(own.room)) {
      charge(*record,
             {Severity::failure, "shared-cores",
              "ranks are bound to hardware threads of one core, while other cores are idle", fix});
    }
  }
}

void find_shared_gpus(const Neighbours& neighbours) {
  std::map<std::string_view, Neighbours> users;
  int claims = 0;
  int available = 0;
  for (Record* record : neighbours) {
    for (const auto& gpu : record->footprint.gpus) users[gpu].push_back(record);
    claims += length(record->footprint.gpus);
    available = std::max(available, record->footprint.gpus_available);
  }
  // We may have been shown only some of a job's ranks.
  for (const Record* record : neighbours) claims = std::max(claims, record->footprint.local_size);
  available = std::max({available, length(users), 1});
  const int even_share = (claims - 1) / available + 1;
  for (const auto& [gpu, sharers] : users) {
    if (length(sharers) <= even_share || of_one_plan(sharers)) continue;
    const Finding finding{
        Severity::failure, "shared-gpu",
        fmt::format("{} ranks share GPU {}, although there are {} GPUs to use", sharers.size(), gpu,
                    available),
        "give each rank a GPU of its own: rankbind PROGRAM, with no GPU mask set"};
    for (Record* record : sharers) charge(*record, finding);
  }
}

void find_crowded_cpus(const Neighbours& neighbours) {
  std::map<CpuSet, int> busy;
  CpuSet all;
  for (const Record* record : neighbours) {
    for (const auto& [cpus, threads] : record->footprint.busy) {
      busy[cpus] += threads;
      all |= cpus;
    }
  }
  std::vector<CpuSet> places{all};
  for (const auto& [cpus, threads] : busy) places.push_back(cpus);
  // A record keeps its first finding of a kind, which should be the most exact.
  std::ranges::stable_sort(places, {}, &CpuSet::size);
  CpuSet crowded;
  for (const CpuSet& place : places) {
    int confined = 0;
    for (const auto& [cpus, threads] : busy) confined += place.includes(cpus) ? threads : 0;
    if (confined <= place.size() || place.intersects(crowded)) continue;
    crowded |= place;
    const Finding finding{Severity::failure, "busy-threads",
                          fmt::format("{} busy threads compete for {} ({})", confined,
                                      count_of(place.size(), "CPU"), place.str()),
                          "start fewer threads (OMP_NUM_THREADS), or give the ranks more cores"};
    const auto is_confined = [&](const auto& entry) { return place.includes(entry.first); };
    for (Record* record : neighbours) {
      if (std::ranges::any_of(record->footprint.busy, is_confined)) charge(*record, finding);
    }
  }
}

void find_uneven_nccl(const Neighbours& neighbours) {
  std::map<int, std::set<std::optional<std::string>>> settings;
  for (const Record* record : neighbours) {
    // Two processes that are no ranks need not be one job, unless both set it.
    if (record->report.rank || record->footprint.nccl_nics) {
      settings[record->footprint.launcher].insert(record->footprint.nccl_nics);
    }
  }
  for (Record* record : neighbours) {
    if (!record->report.rank && !record->footprint.nccl_nics) continue;
    // A rank that is alone in its job, as a queue's are, has nobody to differ from.
    if (settings[record->footprint.launcher].size() < 2 ||
        (record->report.rank && record->footprint.local_size == 1)) {
      continue;
    }
    std::erase_if(record->findings,
                  [](const Finding& guess) { return guess.kind == "nccl-one-nic"; });
    charge(*record, {Severity::failure, "nccl-differs",
                     "NCCL_IB_HCA differs between the ranks of a node, which breaks NCCL's rings",
                     "unset NCCL_IB_HCA"});
  }
}

}  // namespace

std::map<std::string_view, Neighbours> by_host(std::vector<Record>& records) {
  std::map<std::string_view, Neighbours> hosts;
  for (Record& record : records) hosts[record.host].push_back(&record);
  for (auto& [host, neighbours] : hosts) {
    std::ranges::stable_sort(neighbours, {}, [](const Record* one) {
      return std::pair(one->pid ? one->footprint.launcher : 0, one->report.rank);
    });
  }
  return hosts;
}

void compare_neighbours(const Neighbours& neighbours) {
  find_shared_cores(neighbours);
  find_shared_gpus(neighbours);
  find_crowded_cpus(neighbours);
  find_uneven_nccl(neighbours);
}

}  // namespace rankbind
