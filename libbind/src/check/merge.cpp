#include "check/merge.hpp"

#include <algorithm>

namespace rankbind {
namespace {

constexpr std::size_t most_runs = 100;
constexpr std::size_t most_unreadable = 100000;

/// Tags end in a bracket or a colon: "[3] ", "[1,3]<stdout>:", "3: ", "node7: ".
std::string_view without_tag(std::string_view line) {
  const auto start = line.find('{');
  if (start == std::string_view::npos) reject("it holds no JSON");
  const auto tag = trim(line.substr(0, start));
  // Files that were joined with cat each keep their byte-order mark.
  if (!tag.empty() && !tag.ends_with(':') && !tag.ends_with(']') && tag != "\xef\xbb\xbf") {
    reject("what comes before its JSON is no launcher's tag");
  }
  return line.substr(start);
}

}  // namespace

bool Audit::ok() const {
  const auto passes = [&](const Record& one) { return one.ok() && !(strict && one.degraded()); };
  const auto mild = [&](const Finding& one) {
    return one.severity == Severity::warning && !strict;
  };
  return std::ranges::all_of(records, passes) && std::ranges::all_of(findings, mild);
}

void add_lines(Audit& audit, std::string_view text, std::string_view source) {
  std::vector<int> unreadable;
  std::string first_fault;
  for (int number = 1; !text.empty() && unreadable.size() < most_unreadable; ++number) {
    const auto end = std::min(text.find('\n'), text.size());
    const auto line = trim(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
    if (line.empty()) continue;
    try {
      audit.records.push_back(parse_record(without_tag(line)));
    } catch (const InputError& error) {
      if (unreadable.empty()) {
        first_fault = fmt::format("{}: {}", quote(line.substr(0, 40)), error.what());
      }
      unreadable.push_back(number);
    }
  }
  if (unreadable.empty()) return;
  if (!text.empty()) first_fault += "; after so many, the rest was not read";
  audit.findings.push_back(
      {Severity::failure, "unreadable-lines",
       fmt::format("cannot read line{} {} of {}; {}", unreadable.size() > 1 ? "s" : "",
                   number_list(unreadable, most_runs), source, first_fault),
       "keep stderr out of the file; if lines are torn, give each rank a file of its own"});
}

void find_missing_ranks(Audit& audit) {
  std::vector<int> ranks;
  int size = 0;
  for (const Record& record : audit.records) {
    // Processes that were inspected from outside may be of many jobs, or a part of one.
    if (record.pid || !record.report.rank) continue;
    ranks.push_back(*record.report.rank);
    size = std::max(size, record.size.value_or(0));
  }
  std::ranges::sort(ranks);
  Runs missing;
  std::vector<int> repeated;
  int next = 0;
  for (const int rank : ranks) {
    if (rank > next) missing.emplace_back(next, rank - 1);
    if (rank < next) repeated.push_back(rank);
    next = rank + 1;
  }
  if (size > next) missing.emplace_back(next, size - 1);

  if (!missing.empty()) {
    audit.findings.push_back({Severity::failure, "missing-ranks",
                              "there is no line for rank " + run_list(missing, most_runs),
                              "see the launcher's stderr for what became of them"});
  }
  if (!repeated.empty()) {
    audit.findings.push_back(
        {Severity::failure, "repeated-ranks",
         "there are several lines for rank " + number_list(repeated, most_runs),
         "merge one run of one job at a time"});
  }
  if (!ranks.empty() && size == 0) {
    audit.findings.push_back({Severity::warning, "unknown-size",
                              "no line gives the job's size, so its last ranks may be missing",
                              ""});
  }
}

}  // namespace rankbind
