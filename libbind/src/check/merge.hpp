#pragma once

#include "check/record.hpp"

// Gathers the lines that the ranks of a job printed.
namespace rankbind {

/// Many processes' records, and the faults that are no one process's.
struct Audit {
  std::vector<Record> records;
  std::vector<Finding> findings;
  /// Whether warnings fail too.
  bool strict = false;

  [[nodiscard]] bool ok() const;
};

/// Adds the lines of `check --json` in `text`, each of which may follow a launcher's tag.
/// Lines that are something else become a finding that names `source`.
void add_lines(Audit& audit, std::string_view text, std::string_view source);

/// Adds a finding if a rank of the job is missing, or is there twice.
void find_missing_ranks(Audit& audit);

}  // namespace rankbind
