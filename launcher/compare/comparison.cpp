#include "compare/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/lists.hpp"

namespace rankbind {
namespace {

/// The probability between -t and t, where t = sqrt(degrees) tan(angle). Abramowitz and
/// Stegun, 26.7.
double student_probability(double angle, int degrees) {
  const double cosine = std::cos(angle);
  const bool is_odd = degrees % 2 == 1;
  double sum = 0;
  double term = is_odd ? cosine : 1;
  for (int power = is_odd ? 1 : 0; power < degrees - 1; power += 2) {
    sum += term;
    term *= cosine * cosine * (power + 1) / (power + 2);
  }
  return is_odd ? (angle + std::sin(angle) * sum) * 2 / std::numbers::pi : std::sin(angle) * sum;
}

}  // namespace

double student_quantile(double probability, int degrees_of_freedom) {
  double low = 0;
  double high = std::numbers::pi / 2;
  for (int step = 0; step < 50; ++step) {
    const double middle = (low + high) / 2;
    (student_probability(middle, degrees_of_freedom) < probability ? low : high) = middle;
  }
  return std::sqrt(degrees_of_freedom) * std::tan(low);
}

std::optional<double> Variant::median() const {
  std::vector<double> values;
  for (const auto& result : results) {
    if (result) values.push_back(*result);
  }
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

bool Gain::is_measurable() const {
  constexpr double least = 1.005;
  return (low > 1 && ratio > least) || (high < 1 && ratio < 1 / least);
}

// Runs of one round are paired, so that a drift of the machine cancels out.
std::optional<Gain> Comparison::gain(const Variant& one, const Variant& over) const {
  std::vector<double> logs;
  for (std::size_t round = 0; round < one.results.size(); ++round) {
    if (!one.results[round] || !over.results[round]) continue;
    logs.push_back(std::log(*one.results[round] / *over.results[round]) *
                   (higher_is_better ? 1 : -1));
  }
  const int count = length(logs);
  if (count < 2) return std::nullopt;
  const double mean = std::reduce(logs.begin(), logs.end()) / count;
  double squares = 0;
  for (const double value : logs) squares += (value - mean) * (value - mean);

  // The risk is divided among all the comparisons, so that more variants make no more false claims.
  const double risk = (100 - confidence_percent) / 100.0 / (2 * length(variants) - 3);
  const double margin =
      student_quantile(1 - risk, count - 1) * std::sqrt(squares / (count - 1) / count);
  return Gain{std::exp(mean), std::exp(mean - margin), std::exp(mean + margin)};
}

const Variant* Comparison::winner() const {
  const auto beats = [&](const Variant& one, const Variant& other) {
    return one.failures.empty() && gain(one, other).value_or(Gain{}).is_better();
  };
  // The bound way needs no settings, so another must beat it to win.
  const Variant* best = nullptr;
  for (const Variant& one : variants) {
    const bool is_ahead = best == nullptr || gain(one, *best).value_or(Gain{}).ratio > 1;
    if (beats(one, bound()) && is_ahead) best = &one;
  }
  if (best != nullptr) return best;
  if (beats(bound(), unbound())) return &bound();
  const auto found =
      std::ranges::find_if(variants, [&](auto& one) { return beats(one, unbound()); });
  return found != variants.end() ? &*found : nullptr;
}

}  // namespace rankbind
