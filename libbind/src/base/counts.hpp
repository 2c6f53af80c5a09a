#pragma once

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"

// Readers of the counts and lists that users give. They throw InputError.
namespace rankbind {

inline int parse_at_least(int least, std::string_view text) {
  const auto count = parse_integer(text);
  if (!count || *count < least) {
    reject("{} is not a whole number of at least {}", quote(text), least);
  }
  return *count;
}
inline int parse_count(std::string_view text) { return parse_at_least(1, text); }
inline int parse_count_or_zero(std::string_view text) { return parse_at_least(0, text); }

/// The entries of a comma-separated list, of which none may be empty.
inline Words parse_list(std::string_view text) {
  const auto entries = split(text, ',');
  if (entries.empty() || contains(entries, "")) {
    reject("the list {} has an empty entry", quote(text));
  }
  return {entries.begin(), entries.end()};
}

}  // namespace rankbind
