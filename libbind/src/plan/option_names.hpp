#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rankbind/plan.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

// The words for each choice, as options, JSON and Python spell them, in the enumeration's order.
namespace rankbind {

inline std::vector<std::string> choices(Mapping /*tag*/) { return {"cyclic", "block"}; }
inline std::vector<std::string> choices(Visibility /*tag*/) { return {"own", "rotate", "all"}; }
inline std::vector<std::string> choices(CoreMode /*tag*/) {
  return {"split", "per-gpu", "shared", "socket"};
}
inline std::vector<std::string> choices(MemoryPolicy /*tag*/) {
  return {"preferred", "strict", "interleave"};
}

template <typename Choice>
std::string name_of(Choice choice) {
  return choices(choice).at(static_cast<std::size_t>(choice));
}

/// The place of `word` among `names`. Throws InputError if it is not there.
inline std::size_t find_choice(std::string_view word, const std::vector<std::string>& names) {
  for (std::size_t place = 0; place < names.size(); ++place) {
    if (names[place] == word) return place;
  }
  reject("{} is not one of {}{}", quote(word), join(names, ", "), suggestion(word, names));
}

template <typename Choice>
Choice parse_choice(std::string_view word) {
  return static_cast<Choice>(find_choice(word, choices(Choice{})));
}

}  // namespace rankbind
