// In place of csv.cpp, in a build without libcsv's header.

#include "queue/csv.hpp"
#include "rankbind/error.hpp"

namespace rankbind {

std::vector<CsvRow> parse_csv(std::string_view /*text*/, char /*separator*/) {
  throw Error("this rankbind was built without libcsv, and cannot read CSV");
}

std::string csv_row(const Words& /*cells*/) {
  throw Error("this rankbind was built without libcsv, and cannot write CSV");
}

}  // namespace rankbind
