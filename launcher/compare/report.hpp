#pragma once

#include "compare/comparison.hpp"

namespace rankbind {

/// A table of the variants, their failures, and the conclusion.
std::string comparison_text(const Comparison& comparison);

std::string comparison_json(const Comparison& comparison);

}  // namespace rankbind
