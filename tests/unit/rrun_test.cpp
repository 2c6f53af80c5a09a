#include "machines.hpp"
#include "wireup/rrun_protocol.hpp"

namespace rankbind {
namespace {

class Rrun : public testing::Test {
 protected:
  void SetUp() override {
    for (const int rank : {0, 1}) {
      ASSERT_EQ(send(rank, fmt::format("AUTH rank={} nranks=2 token=t\n", rank)),
                fmt::format("{}:OK\n", rank));
    }
  }

  static std::string text_of(const RrunProtocol::Actions& actions) {
    std::string text;
    for (const auto& action : actions) {
      if (action.send) text += fmt::format("{}:{}", action.client, *action.send);
      if (action.close) text += "(closed)";
    }
    return text;
  }

  std::string send(int client, std::string_view bytes) {
    return text_of(protocol.receive(client, bytes));
  }

  RrunProtocol protocol{2, "t"};
};

TEST_F(Rrun, AGetWaitsForItsValueHoweverThatIsCutUp) {
  EXPECT_EQ(send(1, "GET key=k timeout=5\n"), "");
  EXPECT_EQ(send(0, "PUT key=k val"), "");
  EXPECT_EQ(send(0, "uelen=3\na\n"), "");
  EXPECT_EQ(send(0, "b"), "1:VALUE valuelen=3\n1:a\nb0:OK\n");
}

TEST_F(Rrun, AGetThatTimedOutGetsNothingLater) {
  EXPECT_EQ(send(1, "GET key=k timeout=5\n"), "");
  EXPECT_EQ(text_of(protocol.time_out(1)), "1:TIMEOUT\n");
  EXPECT_EQ(send(0, "PUT key=k valuelen=0\n"), "0:OK\n");
}

TEST_F(Rrun, BarriersAreCountedApartAndReused) {
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(send(0, "BARRIER\nSYNC\n"), "");
    EXPECT_EQ(send(1, "BARRIER\n"), "0:OK\n1:OK\n");
    EXPECT_EQ(send(1, "SYNC\n"), "0:OK\n1:OK\n");
  }
  EXPECT_EQ(send(0, "BARRIER\n") + send(1, "SYNC\n"), "");
}

TEST_F(Rrun, RefusesAndHangsUp) {
  const std::string hello = "AUTH rank=0 nranks=2 token=t\n";
  for (const auto& [request, why] : std::vector<std::pair<std::string, const char*>>{
           {"SYNC\n", "AUTH must come first"},
           {"AUTH rank=2 nranks=2 token=t\n", "ranks 0 to 1"},
           {"AUTH rank=0 nranks=3 token=t\n", "ranks 0 to 1"},
           {std::string(513, 'x'), "limit of 512 bytes"},
           {"AUTH rank=1 nranks=2 token=t\nPUT key=k valuelen=1\n", "only rank 0"},
           {hello + "PUT key=k valuelen=67108865\n", "limit of 64 MiB"},
           {hello + "GET key=../k timeout=1\n", "is not a key"}}) {
    EXPECT_THAT(send(9, request),
                testing::AllOf(testing::HasSubstr(why), testing::EndsWith("(closed)")));
  }
}

}  // namespace
}  // namespace rankbind
