#include "check/record.hpp"

#include <algorithm>

namespace rankbind {

bool Record::ok() const {
  return report.ok() && std::ranges::count(findings, Severity::failure, &Finding::severity) == 0;
}

bool Record::degraded() const {
  // A GPU or NIC that the machine lacks is unavailable too, but --strict lets that pass.
  const bool mendable = report.cpu.status == Status::unavailable && !report.cpu.advice.fix.empty();
  return !findings.empty() || mendable || report.memory.status == Status::unavailable ||
         (report.cuda && report.cuda->status == Status::unavailable);
}

}  // namespace rankbind
