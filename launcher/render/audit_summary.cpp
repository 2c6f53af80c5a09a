#include "render/audit_summary.hpp"

#include <algorithm>
#include <set>

#include "base/json.hpp"

namespace rankbind {
namespace {

std::string verdict_of(const Record& record) {
  Words failed;
  Words warned;
  Words unavailable;
  for (const auto& [resource, check] : record.report.checks()) {
    if (check->status == Status::fail) failed.emplace_back(resource);
    if (check->status == Status::unavailable) unavailable.emplace_back(resource);
  }
  for (const Finding& finding : record.findings) {
    (finding.severity == Severity::failure ? failed : warned).push_back(finding.kind);
  }
  return (failed.empty() ? "ok" : "FAIL " + join(failed)) +
         (warned.empty() ? "" : "; warning " + join(warned)) +
         (unavailable.empty() ? "" : "; unavailable " + join(unavailable));
}

std::vector<NodeGroup> group_nodes(std::vector<Record>& records) {
  std::vector<NodeGroup> groups;
  std::map<std::string, std::size_t> place_of;
  for (auto& [host, neighbours] : by_host(records)) {
    std::string look;
    for (const Record* record : neighbours) look += join(binding_cells(*record), "\t") + '\n';
    const auto [entry, is_new] = place_of.emplace(std::move(look), groups.size());
    if (is_new) groups.push_back({{}, std::move(neighbours)});
    groups[entry->second].hosts.emplace_back(host);
  }
  std::ranges::stable_sort(groups, std::greater{}, [](const NodeGroup& group) {
    return std::pair(group.hosts.size(), std::ranges::count_if(group.sample, &Record::ok));
  });
  return groups;
}

std::vector<SharedFinding> group_findings(const Audit& audit) {
  std::vector<SharedFinding> findings;
  for (const Finding& finding : audit.findings) findings.push_back({finding});
  std::map<Words, std::size_t> place_of;
  const auto add = [&](const Record& record, const Finding& finding,
                       const std::string& difference) {
    Words key{name_of(finding.severity), finding.kind, finding.cause, finding.fix, difference};
    const auto [entry, is_new] = place_of.try_emplace(std::move(key), findings.size());
    if (is_new) findings.push_back({finding, difference});
    findings[entry->second].records.push_back(&record);
  };
  for (const Record& record : audit.records) {
    for (const auto& [resource, check] : record.report.checks()) {
      const std::string kind(resource);
      const bool is_cuda = record.report.cuda && check == &*record.report.cuda;
      if (check->status == Status::fail) {
        add(record, {Severity::failure, kind, check->advice.cause, check->advice.fix},
            difference_of(*check));
      } else if (check->status == Status::unavailable && (!check->advice.fix.empty() || is_cuda)) {
        add(record, {Severity::warning, kind, check->advice.cause, check->advice.fix},
            "unavailable");
      }
    }
    for (const Finding& finding : record.findings) add(record, finding, "");
  }
  std::ranges::stable_sort(findings, std::greater{},
                           [](const SharedFinding& one) { return one.finding.severity; });
  return findings;
}

}  // namespace

Summary summarise(Audit& audit) { return {group_nodes(audit.records), group_findings(audit)}; }

Words binding_cells(const Record& record) {
  const Report& report = record.report;
  Words gpus;
  // A MIG instance's UUID would make every node an odd one.
  for (const auto& gpu : record.uses.gpus) gpus.push_back(gpu.substr(0, gpu.find("/MIG")));
  if (gpus.empty()) {
    const std::string assumed =
        report.gpu.status == Status::skipped ? text_of(report.gpu.expected) : "";
    gpus = {assumed.empty() ? text_of(report.gpu.actual) : assumed + " (assumed)"};
  }
  return {join(gpus), text_of(report.cpu.actual), text_of(report.memory.actual),
          text_of(report.network.actual), verdict_of(record)};
}

std::string difference_of(const Check& check) {
  const auto shown = [](const std::string& text) { return text.empty() ? "nothing" : text; };
  return fmt::format("expected {}, actual {}", shown(text_of(check.expected)),
                     shown(text_of(check.actual)));
}

std::string summary_json(const Summary& summary, const Audit& audit) {
  Json document{{"schema", json_schema}, {"ok", audit.ok()}, {"ranks", audit.records.size()}};
  Json& groups = document["groups"] = Json::array();
  for (const auto& [hosts, sample] : summary.groups) {
    groups.push_back({{"hosts", hosts},
                      {"ranks_per_node", sample.size()},
                      {"ok", std::ranges::all_of(sample, &Record::ok)}});
  }
  Json& findings = document["findings"] = Json::array();
  for (const auto& [finding, difference, records] : summary.findings) {
    std::vector<int> ranks;
    std::set<std::string_view> hosts;
    for (const Record* record : records) {
      if (record->report.rank) ranks.push_back(*record->report.rank);
      hosts.insert(record->host);
    }
    findings.push_back({{"status", name_of(finding.severity)},
                        {"kind", finding.kind},
                        {"ranks", number_list(ranks)},
                        {"hosts", hosts},
                        {"difference", difference},
                        {"cause", finding.cause},
                        {"fix", finding.fix}});
  }
  return to_text(document);
}

}  // namespace rankbind
