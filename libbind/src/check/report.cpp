#include "check/report.hpp"

#include <algorithm>

#include "base/json.hpp"

namespace rankbind {

std::string_view name_of(Status status) {
  constexpr std::array names{"pass", "fail", "unavailable", "skipped"};
  return names[static_cast<std::size_t>(status)];
}

bool Report::any(Status status) const {
  return std::ranges::any_of(checks(), [&](auto entry) { return entry.second->status == status; });
}

Json check_object(const Check& check) {
  Json entry{
      {"status", name_of(check.status)}, {"expected", check.expected}, {"actual", check.actual}};
  if (!check.cause.empty()) entry["cause"] = check.cause;
  if (!check.fix.empty()) entry["fix"] = check.fix;
  return entry;
}

Json report_object(const Report& report, std::string_view host) {
  Json line{{"schema", json_schema}, {"ok", report.ok()}, {"rank", nullptr}, {"host", host}};
  if (report.rank) line["rank"] = *report.rank;
  line["against"] = report.against_plan ? "plan" : "topology";
  for (const auto& [resource, check] : report.checks()) {
    line["checks"][std::string(resource)] = check_object(*check);
  }
  return line;
}

}  // namespace rankbind
