#include <algorithm>
#include <array>
#include <cctype>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "rankbind/gpus.hpp"

namespace rankbind {
namespace {

struct Rating {
  std::string_view model;
  int slots;
};

constexpr int fewest_slots = 2;

// Smallest first. The cards after the A100 follow the rule for unknown ones, at their usual memory.
constexpr std::array<Rating, 20> ratings{{
    {"GTX", 2},   {"K20", 2},   {"K40", 2},    {"K80", 2},   {"M40", 2},
    {"M60", 2},   {"P40", 4},   {"P100", 8},   {"T4", 8},    {"A10", 12},
    {"L4", 12},   {"V100", 16}, {"V100S", 16}, {"A100", 24}, {"A800", 24},
    {"L40S", 24}, {"H100", 40}, {"H800", 40},  {"H200", 70}, {"B200", 90},
}};

}  // namespace

int slots_of_model(std::string_view model, std::optional<std::uint64_t> memory) {
  // Whole words, since an A1000 is no A100.
  std::string name = lower_case(model);
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, ' ');
  const auto words = split(name, ' ');
  for (const Rating& rating : ratings) {
    if (contains(words, lower_case(rating.model))) return rating.slots;
  }
  constexpr std::uint64_t gibibyte = std::uint64_t{1} << 30;
  return std::max(static_cast<int>((memory.value_or(0) + gibibyte) / (2 * gibibyte)), fewest_slots);
}

Words models_with_slots(int least) {
  Words models;
  for (const Rating& rating : ratings) {
    if (rating.slots >= least) models.emplace_back(rating.model);
  }
  return models;
}

}  // namespace rankbind
