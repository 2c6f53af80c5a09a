#include "render/audit_summary.hpp"

#include <algorithm>
#include <set>

#include "base/lists.hpp"
#include "render/table.hpp"

namespace rankbind {
namespace {

constexpr std::size_t most_listed = 8;

std::string_view label_of(Severity severity) {
  return severity == Severity::failure ? "FAIL" : "warning";
}

std::string advice_line(std::string_view label, const std::string& text) {
  return text.empty() ? "" : fmt::format("  {}: {}\n", label, printable(text));
}

std::string host_list(Words hosts, std::size_t most) {
  const auto left = hosts.size() - std::min(most, hosts.size());
  hosts.resize(hosts.size() - left);
  std::ranges::replace(hosts, std::string(), std::string("an unnamed host"));
  return printable(join(hosts, ", ")) + (left > 0 ? fmt::format(" and {} more", left) : "");
}

std::string node_table(const Neighbours& records) {
  const bool from_outside =
      std::ranges::any_of(records, [](auto* one) { return one->pid.has_value(); });
  std::vector<Words> rows{{"RANK", "GPU", "CPUS", "MEMORY", "NICS", "VERDICT"}};
  if (from_outside) rows[0].insert(rows[0].begin(), {"PID", "NAME"});
  const auto number = [](std::optional<int> value) { return value ? std::to_string(*value) : ""; };
  for (const Record* record : records) {
    Words& row = rows.emplace_back(binding_cells(*record));
    row.insert(row.begin(), number(record->report.rank));
    if (from_outside) row.insert(row.begin(), {number(record->pid), record->name});
  }
  return format_table(std::move(rows));
}

std::string groups_text(const std::vector<NodeGroup>& groups) {
  if (groups.size() == 1 && groups[0].hosts.size() == 1) return node_table(groups[0].sample) + '\n';
  std::string text;
  Words untabled;
  for (std::size_t place = 0; place < groups.size(); ++place) {
    const auto& [hosts, sample] = groups[place];
    if (place >= most_listed) {
      untabled.insert(untabled.end(), hosts.begin(), hosts.end());
      continue;
    }
    const auto nodes = count_of(length(hosts), "node");
    text +=
        fmt::format("{}: {}\n{}\n",
                    place > 0          ? "Odd, " + nodes
                    : hosts.size() > 1 ? nodes + " alike"
                                       : nodes,
                    host_list(hosts, place > 0 ? hosts.size() : most_listed), node_table(sample));
  }
  if (untabled.empty()) return text;
  return text + fmt::format("Odd in other ways: {}\n\n", host_list(untabled, untabled.size()));
}

/// " (ranks 0-3 on n1)".
std::string affected_ranks(const std::vector<const Record*>& records, bool with_hosts) {
  if (records.empty()) return "";
  std::vector<int> numbers;
  std::set<std::string> hosts;
  for (const Record* record : records) {
    if (const auto number = record->pid ? record->pid : record->report.rank) {
      numbers.push_back(*number);
    }
    hosts.insert(record->host);
  }
  const auto who = numbers.empty() ? count_of(length(records), "line")
                                   : fmt::format("{}{} {}", records[0]->pid ? "pid" : "rank",
                                                 numbers.size() > 1 ? "s" : "",
                                                 number_list(numbers, most_listed));
  if (!with_hosts) return fmt::format(" ({})", who);
  return fmt::format(" ({} on {})", who, host_list({hosts.begin(), hosts.end()}, most_listed));
}

}  // namespace

std::string finding_text(const Finding& finding, const std::string& more) {
  return fmt::format("{} {}{}\n{}{}\n", label_of(finding.severity), printable(finding.kind), more,
                     advice_line("cause", finding.cause), advice_line("fix", finding.fix));
}

std::string record_text(const Record& record) {
  std::vector<Words> rows;
  std::string advice;
  for (const auto& [resource, check] : record.report.checks()) {
    const bool failed = check->status == Status::fail;
    const auto detail = failed                          ? difference_of(*check)
                        : check->status == Status::pass ? text_of(check->actual)
                                                        : check->advice.cause;
    rows.push_back(
        {fmt::format("  {}", resource), failed ? "FAIL" : name_of(check->status), detail});
    if (failed) advice += advice_line(fmt::format("{} cause", resource), check->advice.cause);
    advice += advice_line(fmt::format("{} fix", resource), check->advice.fix);
  }
  for (const auto& [severity, kind, cause, fix] : record.findings) {
    advice += advice_line(fmt::format("{} {}", kind, label_of(severity)), cause) +
              advice_line(kind + " fix", fix);
  }
  const Report& report = record.report;
  return fmt::format(
      "{} on {}, against {}: {}\n{}{}",
      report.rank ? fmt::format("rank {}", *report.rank) : "this process", record.host,
      (report.against == Reference::plan ? "its " : "the ") + name_of(report.against),
      record.ok() ? "ok" : "FAILED", format_table(std::move(rows)), advice);
}

std::string summary_text(const Summary& summary, const Audit& audit) {
  std::size_t nodes = 0;
  for (const NodeGroup& group : summary.groups) nodes += group.hosts.size();
  std::string text = groups_text(summary.groups);
  for (const auto& [finding, difference, records] : summary.findings) {
    text += finding_text(finding, affected_ranks(records, nodes > 1) +
                                      (difference.empty() ? "" : ": " + printable(difference)));
  }
  if (audit.records.empty()) return text + "Nothing was checked.\n";
  const auto failed = std::ranges::count_if(audit.records, std::not_fn(&Record::ok));
  return text + fmt::format("{} on {}: {}\n", count_of(length(audit.records), "rank"),
                            count_of(static_cast<long long>(nodes), "node"),
                            failed > 0   ? fmt::format("{} FAILED", failed)
                            : audit.ok() ? "ok"
                                         : "FAILED");
}

}  // namespace rankbind
