#include <random>

#include "compare/comparison.hpp"
#include "machines.hpp"
#include "measure/bench.hpp"

namespace rankbind {
namespace {

TEST(Compare, StudentsQuantilesAreTheTables) {
  EXPECT_NEAR(student_quantile(0.95, 1), 12.706, 1e-3);
  EXPECT_NEAR(student_quantile(0.95, 2), 4.303, 1e-3);
  EXPECT_NEAR(student_quantile(0.99, 5), 4.032, 1e-3);
  EXPECT_NEAR(student_quantile(0.99, 6), 3.707, 1e-3);
  EXPECT_NEAR(student_quantile(0.99, 120), 2.617, 1e-3);
}

/// How many of 1,000 comparisons name a winner, where the last variant is `faster` times as fast.
int count_winners(double faster) {
  std::mt19937 random(7);
  std::lognormal_distribution<> noise(0, 0.02);
  int winners = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    Comparison comparison{std::vector<Variant>(3)};
    for (Variant& variant : comparison.variants) {
      const double scale = &variant == &comparison.variants.back() ? faster : 1;
      for (int run = 0; run < 7; ++run) variant.results.emplace_back(noise(random) / scale);
    }
    winners += comparison.winner() != nullptr ? 1 : 0;
  }
  return winners;
}

TEST(Compare, SeldomClaimsWhatIsNotThereAndFindsWhatIs) {
  EXPECT_LE(count_winners(1), 15);
  EXPECT_GE(count_winners(1.1), 980);
}

Reading about(double value) { return {value, 0.97 * value, 1.03 * value}; }

BenchResult judged(double far_bandwidth, double far_latency, double far_copy) {
  Topology topology{.cpus = {0, 1}, .numa_nodes = {{0, {0}}, {1, {1}}}};
  topology.gpus = {{.locality = {{0}}}};
  BenchResult result{
      {{0, 0, 1, about(100), about(100)}, {0, 1, 1, about(far_bandwidth), about(far_latency)}},
      {{0, 0, about(20), about(20)}, {0, 1, about(far_copy), about(20)}}};
  judge(result, topology);
  return result;
}

TEST(Bench, SaysWhatFarCosts) {
  using ::testing::AllOf;
  using ::testing::Each;
  using ::testing::ElementsAre;
  using ::testing::HasSubstr;
  const BenchResult costly = judged(60, 180, 5);
  EXPECT_THAT(costly.verdict,
              ElementsAre(AllOf(HasSubstr("40%"), HasSubstr("1.8 times")), HasSubstr("75%")));
  EXPECT_TRUE(costly.warnings.empty());
  EXPECT_THAT(judged(96, 103, 19.5).verdict, Each(HasSubstr("within the noise")));
  EXPECT_THAT(judged(150, 70, 30).warnings,
              ElementsAre(HasSubstr("faster than their own"), HasSubstr("GPU 0 on node 0")));
}

}  // namespace
}  // namespace rankbind
