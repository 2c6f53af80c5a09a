#pragma once

#include <map>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace rankbind {

/// A request of "key=value" words, as PMI-1 and rrun write them. The line must outlive it.
class KeyValueLine {
 public:
  explicit KeyValueLine(std::string_view line) : line_(line) {
    for (const auto word : split(line, ' ')) {
      const auto equals = word.find('=');
      if (equals != std::string_view::npos) {
        fields_.emplace(word.substr(0, equals), word.substr(equals + 1));
      }
    }
  }

  [[nodiscard]] bool has(std::string_view key) const { return fields_.contains(key); }

  /// Throws InputError if the line lacks the key.
  std::string operator[](std::string_view key) const {
    if (!has(key)) reject("{} lacks '{}'", quote(line_), key);
    return std::string(fields_.at(key));
  }

 private:
  std::string_view line_;
  std::map<std::string_view, std::string_view> fields_;
};

}  // namespace rankbind
