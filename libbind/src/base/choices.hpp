#pragma once

#include "base/errors.hpp"
#include "base/text.hpp"

// An enumeration gets its names from an overload of `choices`, which lists them in its order.
namespace rankbind {

template <typename Choice>
std::string name_of(Choice choice) {
  static const Words names = choices(Choice{});
  return names.at(static_cast<std::size_t>(choice));
}

/// The place of `word` among `names`. Throws InputError if it is not there.
inline std::size_t find_choice(std::string_view word, const Words& names) {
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
