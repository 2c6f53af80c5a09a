#include "render/activity_text.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace rankbind {
namespace {

struct Wording {
  const char* json;
  const char* text;
};

Wording wording(MpiStage stage) {
  constexpr auto table = std::to_array<Wording>({
      {"unknown", ""},
      {"before-init", "has not reached MPI_Init"},
      {"in-init", "waits in MPI_Init"},
      {"running", "past MPI_Init, has not reached MPI_Finalize"},
      {"at-barrier", "waits for the others at the launcher, as MPI_Finalize does"},
      {"in-finalize", "waits in MPI_Finalize"},
      {"finalized", "past MPI_Finalize"},
  });
  return table.at(static_cast<std::size_t>(stage));
}

const char* wording(RankActivity::State state) {
  constexpr std::array table{"running", "blocked", "waiting for a disk", "stopped", "ended"};
  return table.at(static_cast<std::size_t>(state));
}

using Group = std::vector<const RankActivity*>;

template <typename Field>
std::string range_of(const Group& group, Field field, int digits) {
  const auto [least, most] = std::ranges::minmax(group, {}, field);
  const auto low = fmt::format("{:.{}f}", static_cast<double>(least->*field), digits);
  const auto high = fmt::format("{:.{}f}", static_cast<double>(most->*field), digits);
  return low == high ? low : low + "-" + high;
}

std::string line_for(const Group& group) {
  constexpr std::size_t most_runs = 16;
  const RankActivity& first = *group[0];
  std::vector<int> numbers;
  for (const RankActivity* rank : group) numbers.push_back(rank->rank);
  std::string line =
      fmt::format("rank{} {}", group.size() > 1 ? "s" : "", number_list(numbers, most_runs));
  if (group.size() == 1 && first.pid != 0) line += fmt::format(" (pid {})", first.pid);
  line += fmt::format(": {}", wording(first.state));
  if (first.state == RankActivity::State::ended) return line;

  const auto waits_alike = [&](const RankActivity* one) { return one->waits_in == first.waits_in; };
  if (!first.waits_in.empty() && std::ranges::all_of(group, waits_alike)) {
    line += " in " + first.waits_in;
  }
  line += fmt::format(", {}% CPU, {} s used", range_of(group, &RankActivity::cpu_percent, 0),
                      range_of(group, &RankActivity::cpu_seconds, 1));
  return first.stage == MpiStage::unknown ? line : line + "; " + wording(first.stage).text;
}

}  // namespace

Words activity_lines(std::span<const RankActivity> ranks) {
  std::map<std::pair<RankActivity::State, MpiStage>, Group> by_activity;
  std::map<MpiStage, std::size_t> at_stage;
  for (const RankActivity& rank : ranks) {
    by_activity[{rank.state, rank.stage}].push_back(&rank);
    ++at_stage[rank.stage];
  }
  // The stage counts for more: of ranks that wait by polling, a busy node shows some as running.
  std::multimap<std::pair<std::size_t, std::size_t>, std::string> by_rarity;
  for (const auto& [activity, group] : by_activity) {
    by_rarity.emplace(std::pair(at_stage[activity.second], group.size()), line_for(group));
  }
  Words lines;
  for (auto& [rarity, line] : by_rarity) lines.push_back(std::move(line));
  return lines;
}

Json activity_json(std::span<const RankActivity> ranks) {
  Json list = Json::array();
  for (const RankActivity& rank : ranks) {
    list.push_back({{"rank", rank.rank},
                    {"pid", rank.pid != 0 ? Json(rank.pid) : Json()},
                    {"state", wording(rank.state)},
                    {"waits_in", rank.waits_in},
                    {"cpu_percent", rank.cpu_percent},
                    {"cpu_seconds", rank.cpu_seconds},
                    {"mpi", wording(rank.stage).json}});
  }
  return list;
}

}  // namespace rankbind
