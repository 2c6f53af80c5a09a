#pragma once

#include <string>
#include <utility>
#include <vector>

namespace rankbind {

/// First and last, both included.
using Runs = std::vector<std::pair<int, int>>;

/// "0-3,8". After `most` runs it says how many numbers are left.
std::string run_list(const Runs& runs, std::size_t most);

/// The same for numbers in any order. Unlike an IdSet's, they may be of any size.
std::string number_list(std::vector<int> numbers, std::size_t most = std::string::npos);

}  // namespace rankbind
