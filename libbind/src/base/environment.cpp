#include "base/environment.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace rankbind {

void add_entry(Environment& environment, std::string_view entry) {
  if (const auto equals = entry.find('='); equals != std::string_view::npos) {
    environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
}

std::optional<std::string> lookup(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  if (found == environment.end()) return std::nullopt;
  return found->second;
}

std::string value_of(const Environment& environment, std::string_view name) {
  return lookup(environment, name).value_or("");
}

std::optional<int> number_in(const Environment& environment, std::string_view name) {
  return parse_integer(value_of(environment, name));
}

Environment parse_environment(std::string_view block) {
  Environment environment;
  while (!block.empty()) {
    const auto entry = block.substr(0, block.find('\0'));
    add_entry(environment, entry);
    block.remove_prefix(std::min(entry.size() + 1, block.size()));
  }
  return environment;
}

std::string environment_block(const Environment& environment) {
  std::string block;
  for (const auto& [name, value] : environment) {
    block.append(name).append("=").append(value) += '\0';
  }
  return block;
}

}  // namespace rankbind
