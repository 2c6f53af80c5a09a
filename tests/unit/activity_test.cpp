#include <gmock/gmock.h>

#include "render/activity_text.hpp"

namespace rankbind {
namespace {

TEST(Activity, TheRankAtAnotherStageComesBeforeOneThatWasCaughtPolling) {
  using ::testing::ElementsAre;
  using ::testing::StartsWith;
  using enum RankActivity::State;
  const std::vector<RankActivity> ranks{
      {.rank = 0, .stage = MpiStage::in_finalize, .state = blocked},
      {.rank = 1, .stage = MpiStage::running, .state = blocked},
      {.rank = 2, .stage = MpiStage::in_finalize, .state = running},
      {.rank = 3, .stage = MpiStage::in_finalize, .state = blocked}};
  EXPECT_THAT(activity_lines(ranks),
              ElementsAre(StartsWith("rank 1:"), StartsWith("rank 2:"), StartsWith("ranks 0,3:")));
}

}  // namespace
}  // namespace rankbind
