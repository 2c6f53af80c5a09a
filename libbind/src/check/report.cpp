#include "check/report.hpp"

#include <algorithm>

namespace rankbind {

std::string text_of(const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* set = std::get_if<IdSet>(&value)) return set->str();
  if (const auto* policy = std::get_if<NumaPolicy>(&value)) return policy->str();
  Words labels;
  for (const PlannedGpu& gpu : std::get<std::vector<PlannedGpu>>(value)) {
    labels.push_back(fmt::format("{} ({})", gpu.id, gpu.pci.str()));
  }
  return join(labels, ", ");
}

std::vector<std::pair<std::string_view, const Check*>> Report::checks() const {
  decltype(checks()) all{{"gpu", &gpu}, {"cpu", &cpu}, {"memory", &memory}, {"network", &network}};
  if (cuda) all.emplace_back("cuda", &*cuda);
  return all;
}

bool Report::ok() const {
  return std::ranges::none_of(checks(),
                              [](auto one) { return one.second->status == Status::fail; });
}

}  // namespace rankbind
