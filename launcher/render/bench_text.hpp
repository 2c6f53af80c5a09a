#pragma once

#include "measure/bench.hpp"

namespace rankbind {

/// A matrix for each quantity, with the planned cells marked, and the verdict.
std::string bench_text(const BenchResult& result);

std::string bench_json(const BenchResult& result);

}  // namespace rankbind
