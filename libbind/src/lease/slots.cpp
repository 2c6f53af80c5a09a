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
  /// The rating is that of its usual memory, and gives way if its own is known.
  bool varies = false;
};

constexpr int fewest_slots = 2;

// Smallest first. The cards after the A100 follow the rule for unknown ones, at their usual memory.
constexpr auto ratings = std::to_array<Rating>({
    {"GTX", 2},
    {"K20", 2},
    {"K40", 2},
    {"K80", 2},
    {"M40", 2},
    {"M60", 2},
    {"P40", 4},
    {"P100", 8},
    {"T4", 8},
    {"A2", 8, true},
    {"A10", 12},
    {"L4", 12},
    {"A10G", 12, true},
    {"A30", 12, true},
    {"3090", 12, true},
    {"4090", 12, true},
    {"V100", 16},
    {"V100S", 16},
    {"5090", 16, true},
    {"MI50", 16, true},
    {"MI100", 16, true},
    {"A100", 24},
    {"A800", 24},
    {"L40S", 24},
    {"L40", 24, true},
    {"L20", 24, true},
    {"A40", 24, true},
    {"A6000", 24, true},
    {"MI210", 32, true},
    {"MI250", 32, true},
    {"MI250X", 32, true},
    {"H100", 40},
    {"H800", 40},
    {"H20", 48, true},
    {"GH200", 48, true},
    {"MI300A", 64, true},
    {"GB10", 64, true},
    {"H200", 70},
    {"B200", 90},
    {"GB200", 93, true},
    {"MI300X", 96, true},
    {"MI325X", 128, true},
    {"B300", 144, true},
    {"GB300", 144, true},
    {"MI350X", 144, true},
    {"MI355X", 144, true},
});

const Rating* find_rating(std::string_view model) {
  // Whole words, since an A1000 is no A100.
  std::string name = lower_case(model);
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, ' ');
  const auto words = split(name, ' ');
  const auto* found = std::ranges::find_if(
      ratings, [&](const Rating& one) { return contains(words, lower_case(one.model)); });
  return found != ratings.end() ? found : nullptr;
}

}  // namespace

bool is_rated_model(std::string_view model) { return find_rating(model) != nullptr; }

int slots_of_model(std::string_view model, std::optional<std::uint64_t> memory) {
  const Rating* rating = model.empty() ? nullptr : find_rating(model);
  if (rating != nullptr && !(rating->varies && memory)) return rating->slots;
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
