#include "process/numa_maps.hpp"

#include "base/lists.hpp"
#include "base/text.hpp"

namespace rankbind {
namespace {

/// Reads what follows a line's address: "default", "bind=static:3" or "prefer (many):2-3".
NumaPolicy parse_policy(std::string_view text) {
  const auto colon = text.find(':');
  if (text.starts_with("default") || text.starts_with("local") || colon == std::string_view::npos) {
    return {};
  }
  const auto mode = text.starts_with("prefer")       ? NumaPolicy::Mode::preferred
                    : text.starts_with("bind")       ? NumaPolicy::Mode::strict
                    : text.starts_with("interleave") ? NumaPolicy::Mode::interleave
                                                     : NumaPolicy::Mode::other;
  text.remove_prefix(colon + 1);
  return {mode, NodeSet::parse(text.substr(0, text.find(' ')))};
}

void add_pages(std::string_view line, std::map<int, std::uint64_t>& bytes_on_node) {
  const auto words = split(line, ' ');
  if (line.find(" file=") != std::string_view::npos && !contains(words, "huge")) return;
  std::map<int, std::uint64_t> pages;
  std::uint64_t page_kib = 4;
  for (const auto word : words) {
    const auto equals = word.find('=');
    if (equals == std::string_view::npos) continue;
    const auto key = word.substr(0, equals);
    const auto value = parse_integer<std::uint64_t>(word.substr(equals + 1)).value_or(0);
    if (key == "kernelpagesize_kB") page_kib = value;
    if (!key.starts_with('N')) continue;
    if (const auto node = parse_integer(key.substr(1))) pages[*node] = value;
  }
  for (const auto& [node, count] : pages) bytes_on_node[node] += count * page_kib * 1024;
}

}  // namespace

NumaMaps parse_numa_maps(std::string_view text) {
  NumaMaps maps;
  const auto lines = split(text, '\n');
  for (const auto line : lines) {
    // A mapping shows the thread's policy unless mbind gave it one, which nobody does to a stack.
    if (line == lines.front() || line.find(" stack ") != std::string_view::npos) {
      maps.policy = parse_policy(line.substr(line.find(' ') + 1));
    }
    add_pages(line, maps.bytes_on_node);
  }
  return maps;
}

}  // namespace rankbind
