#pragma once

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

namespace rankbind {

/// The size as an int, which is what ranks, CPUs and devices are counted in.
template <typename List>
int length(const List& list) {
  return static_cast<int>(std::size(list));
}

template <typename List, typename Value>
bool contains(const List& list, const Value& value) {
  return std::find(std::begin(list), std::end(list), value) != std::end(list);
}

template <typename Item, typename Value>
void append_unique(std::vector<Item>& list, Value&& value) {
  if (!contains(list, value)) list.emplace_back(std::forward<Value>(value));
}

/// Where the `index`-th of `parts` even runs of `total` items begins.
inline int run_start(int index, int parts, int total) {
  return static_cast<int>(static_cast<long long>(index) * total / parts);
}

}  // namespace rankbind
