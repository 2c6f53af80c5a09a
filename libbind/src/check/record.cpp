#include "check/record.hpp"

#include <algorithm>

namespace rankbind {

std::string_view name_of(Severity severity) {
  return severity == Severity::failure ? "fail" : "warning";
}

std::vector<std::pair<std::string_view, const Check*>> Record::checks() const {
  const auto four = report.checks();
  std::vector all(four.begin(), four.end());
  if (cuda) all.emplace_back("cuda", &*cuda);
  return all;
}

bool Record::ok() const {
  return report.ok() && (!cuda || cuda->status != Status::fail) &&
         std::ranges::count(findings, Severity::failure, &Finding::severity) == 0;
}

bool Record::degraded() const {
  // A GPU or NIC that the machine lacks is unavailable too, but --strict lets that pass.
  const bool mendable = report.cpu.status == Status::unavailable && !report.cpu.fix.empty();
  return !findings.empty() || mendable || report.memory.status == Status::unavailable ||
         (cuda && cuda->status == Status::unavailable);
}

}  // namespace rankbind
