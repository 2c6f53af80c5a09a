#pragma once

#include <string>

#include "render/audit_summary.hpp"

namespace rankbind {

/// One process: a line for each check, then the causes and fixes.
std::string record_text(const Record& record);

/// Many: a table for each group of like nodes, then each finding once, then the verdict.
std::string summary_text(const Summary& summary, const Audit& audit);

}  // namespace rankbind
