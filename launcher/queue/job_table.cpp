#include "queue/job_table.hpp"

#include <algorithm>
#include <set>
#include <span>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "queue/job_command.hpp"

namespace rankbind {
namespace {

constexpr std::size_t most_columns = 1000;

struct Header {
  char separator = ',';
  CsvRow row;
  /// The wanted names that it lacks.
  Words missing;
};

Words keys_of(Words names) {
  for (std::string& name : names) name = mark_key(name);
  return names;
}

/// The earliest row that lacks the fewest names, by the separator that gives it the most cells.
Header find_header(std::string_view text, const Words& wanted) {
  constexpr std::size_t rows_to_try = 20;
  std::optional<Header> best;
  const auto rank = [](const Header& one) {
    return std::tuple(one.missing.size(), one.row.number, -std::ssize(one.row.cells));
  };
  // The quote ends any cell that the cut has left open.
  std::string start(text.substr(0, 256 << 10));
  for (const char separator : {',', ';', '\t', '|'}) {
    std::vector<CsvRow> rows;
    try {
      rows = parse_csv(start, separator);
    } catch (const InputError&) {
      rows = parse_csv(start + '"', separator);
    }
    for (CsvRow& row : std::span(rows).first(std::min(rows.size(), rows_to_try))) {
      if (lower_case(row.cells[0]).starts_with("sep=")) continue;  // Excel's hint.
      const Words keys = keys_of(row.cells);
      Header header{separator, std::move(row), wanted};
      std::erase_if(header.missing, [&](auto& name) { return contains(keys, mark_key(name)); });
      if (!best || rank(header) < rank(*best)) best = std::move(header);
    }
  }
  if (!best) reject("it has no rows");
  return *best;
}

void check_header(const Header& header) {
  const Words& columns = header.row.cells;
  if (columns.size() > most_columns) {
    reject("it has more columns than the limit of {}", most_columns);
  }
  if (!header.missing.empty()) {
    reject_unknown_mark(header.missing[0], "but the columns are " + quote(join(columns, ", ")),
                        columns);
  }
  std::set<std::string> seen;
  for (const auto& key : keys_of(columns)) {
    if (!key.empty() && !seen.insert(key).second) reject("two columns are named {}", quote(key));
  }
}

}  // namespace

JobTable read_job_table(std::string_view text, const Words& wanted) {
  if (contains(text, '\0')) {
    reject("it has a NUL byte; save it as CSV in UTF-8, not as UTF-16 or a workbook");
  }
  const Header header = find_header(text, wanted);
  check_header(header);

  JobTable table{header.row.cells, parse_csv(text, header.separator)};
  std::erase_if(table.rows, [&](const CsvRow& row) {
    return row.number <= header.row.number || row.cells == table.columns;  // Files were joined.
  });
  for (const CsvRow& row : table.rows) {
    if (row.cells.size() > table.columns.size()) {
      reject("row {} has {} cells, but the header has {}; put quotes around a value that has a {}",
             row.number, row.cells.size(), table.columns.size(), quote({&header.separator, 1}));
    }
  }
  return table;
}

}  // namespace rankbind
