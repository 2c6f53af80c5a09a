#include "base/number_list.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "base/text.hpp"

namespace rankbind {

std::string run_list(const Runs& runs, std::size_t most) {
  std::vector<std::string> parts;
  long long left = 0;
  for (const auto& [first, last] : runs) {
    if (parts.size() == most) {
      left += last - first + 1;
    } else {
      parts.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
    }
  }
  return join(parts) + (left > 0 ? fmt::format(" and {} more", left) : "");
}

std::string number_list(std::vector<int> numbers, std::size_t most) {
  std::ranges::sort(numbers);
  Runs runs;
  for (const int number : numbers) {
    if (runs.empty() || number - 1 > runs.back().second) runs.emplace_back(number, number);
    runs.back().second = number;
  }
  return run_list(runs, most);
}

}  // namespace rankbind
