#pragma once

#include "check/merge.hpp"
#include "check/neighbours.hpp"

// An audit, boiled down to what a person can read. It points into the audit.
namespace rankbind {

/// Nodes whose ranks are bound alike, with the same verdicts.
struct NodeGroup {
  Words hosts;
  /// The records of the first of them.
  Neighbours sample;
};

/// One finding or failed check, and everyone who has it.
struct SharedFinding {
  Finding finding;
  /// "expected ..., actual ...", for a check.
  std::string difference;
  std::vector<const Record*> records;
};

struct Summary {
  /// The largest first. The others are the odd ones out.
  std::vector<NodeGroup> groups;
  /// Failures first.
  std::vector<SharedFinding> findings;
};

Summary summarise(Audit& audit);

/// A record's GPU, CPUs, memory, NICs and verdict, as a table shows them.
Words binding_cells(const Record& record);

/// "expected X, actual Y".
std::string difference_of(const Check& check);

/// What `check --merge --json` prints.
std::string summary_json(const Summary& summary, const Audit& audit);

/// Its kind, with `more` after that, then its cause and fix and an empty line.
std::string finding_text(const Finding& finding, const std::string& more = "");

/// One process: a line for each check, then the causes and fixes.
std::string record_text(const Record& record);

/// Many: a table for each group of like nodes, then each finding once, then the verdict.
std::string summary_text(const Summary& summary, const Audit& audit);

}  // namespace rankbind
