#include "compare/report.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "render/table.hpp"

namespace rankbind {
namespace {

std::string verdict_on(const std::optional<Gain>& gain) {
  if (!gain) return "too few runs succeeded";
  if (!gain->is_measurable()) return "no measurable difference";
  return gain->ratio > 1 ? "better" : "worse";
}

std::string gain_text(const std::optional<Gain>& gain) {
  if (!gain) return verdict_on(gain);
  return fmt::format("{:.3f}x ({:.3f} to {:.3f}), {}", gain->ratio, gain->low, gain->high,
                     verdict_on(gain));
}

Json gain_json(const std::optional<Gain>& gain) {
  if (!gain) return {};
  return {{"ratio", gain->ratio},
          {"low", gain->low},
          {"high", gain->high},
          {"verdict", verdict_on(gain)}};
}

std::string conclusion(const Comparison& comparison) {
  const Variant* winner = comparison.winner();
  if (winner == nullptr) {
    const auto failed = [](const Variant& one) { return !one.failures.empty(); };
    return std::ranges::any_of(comparison.variants, failed)
               ? "There is no winner, and some runs failed.\n"
               : "There is no winner: no measurable difference puts one ahead. More --runs would "
                 "narrow the intervals.\n";
  }
  const std::string text = fmt::format("The winner is {}", quote(winner->name));
  if (winner->settings.empty()) return text + ", which needs no settings.\n";
  return text + ". For the settings file:\n\n" + join(winner->settings, "\n") + '\n';
}

}  // namespace

std::string comparison_text(const Comparison& comparison) {
  const bool has_own = comparison.variants.size() > 2;
  std::vector<Words> rows{
      {"VARIANT", "RUNS", comparison.metric.empty() ? "MEDIAN/s" : "MEDIAN", "AGAINST UNBOUND"}};
  if (has_own) rows[0].emplace_back("AGAINST BOUND");
  std::string failures;
  for (const Variant& variant : comparison.variants) {
    const auto median = variant.median();
    Words& row = rows.emplace_back(
        Words{variant.name, std::to_string(variant.results.size() - variant.failures.size()),
              median ? fmt::format("{:.4g}", *median) : ""});
    if (&variant > &comparison.unbound()) {
      row.push_back(gain_text(comparison.gain(variant, comparison.unbound())));
    }
    if (&variant > &comparison.bound()) {
      row.push_back(gain_text(comparison.gain(variant, comparison.bound())));
    }
    for (const auto& failure : variant.failures) {
      failures += fmt::format("FAILED, and left out: {}: {}\n", printable(variant.name), failure);
    }
  }
  return fmt::format(
      "{}\nAbove 1 is better. The intervals hold together with {}% confidence.\n{}{}",
      format_table(std::move(rows)), confidence_percent, failures, conclusion(comparison));
}

std::string comparison_json(const Comparison& comparison) {
  Json variants = Json::array();
  for (const Variant& variant : comparison.variants) {
    Json results = Json::array();
    for (const auto& result : variant.results) results.push_back(result ? Json(*result) : Json());
    const auto median = variant.median();
    Json& entry = variants.emplace_back(Json{{"name", variant.name},
                                             {"options", variant.options},
                                             {"results", results},
                                             {"median", median ? Json(*median) : Json()},
                                             {"failures", variant.failures}});
    if (&variant > &comparison.unbound()) {
      entry["against_unbound"] = gain_json(comparison.gain(variant, comparison.unbound()));
    }
    if (&variant > &comparison.bound()) {
      entry["against_bound"] = gain_json(comparison.gain(variant, comparison.bound()));
    }
  }
  const Variant* winner = comparison.winner();
  return to_text({{"schema", json_schema},
                  {"metric", comparison.metric.empty() ? "wall time" : comparison.metric},
                  {"higher_is_better", comparison.higher_is_better},
                  {"confidence", confidence_percent / 100.0},
                  {"variants", variants},
                  {"winner", winner != nullptr ? Json(winner->name) : Json()},
                  {"settings", winner != nullptr ? Json(join(winner->settings, "\n")) : Json()}}) +
         '\n';
}

}  // namespace rankbind
