#include "machines.hpp"
#include "plan/plan_json.hpp"
#include "plan/rank_environment.hpp"

namespace rankbind {
namespace {

using namespace testing;

std::vector<std::string> values_of(const Plan& plan, const std::string& variable) {
  std::vector<std::string> values;
  values.reserve(plan.ranks.size());
  for (const auto& rank : plan.ranks) values.push_back(rank.env.at(variable));
  return values;
}

std::vector<std::string> masks_of(const Plan& plan) {
  return values_of(plan, "CUDA_VISIBLE_DEVICES");
}

TEST(Plan, ByDefaultEachGpuGetsARankAndItsNearCores) {
  const Plan result = plan(four_gpus(), {});
  EXPECT_THAT(cpus_of(result), ElementsAre("12-15", "4-5", "6-7", "0-3"));
  EXPECT_EQ(result.ranks[0].numa_nodes, NodeSet{3});
  EXPECT_THAT(values_of(result, "UCX_NET_DEVICES"),
              ElementsAre("mlx5_1:1,lo", "mlx5_0:1,lo", "mlx5_0:1,lo", "mlx5_0:1,lo"));
  EXPECT_THAT(values_of(result, "OMP_NUM_THREADS"), ElementsAre("4", "2", "2", "4"));
  EXPECT_EQ(result.idle.cpus.str(), "8-11");
  EXPECT_THAT(result.warnings, IsEmpty());
}

TEST(Plan, GpusAreNamedByIdRangeUuidOrAddress) {
  const Plan result =
      plan(four_gpus(Vendor::nvidia, true), {.gpus = {"gpu-AB3", "0-1", "12:00.0"}});
  EXPECT_THAT(cpus_of(result), ElementsAre("0-3", "12-15", "4-5", "6-7"));
}

TEST(Plan, MappingDecidesWhichRanksShareAGpu) {
  Request request{.ranks = 4, .gpus = {"3", "0"}};
  EXPECT_THAT(masks_of(plan(four_gpus(), request)), ElementsAre("3", "0", "3", "0"));
  request.mapping = Mapping::block;
  EXPECT_THAT(masks_of(plan(four_gpus(), request)), ElementsAre("3", "3", "0", "0"));
}

TEST(Plan, ARanksGpusFollowLinksAndThenThePciTree) {
  Topology machine = four_gpus();
  EXPECT_THAT(masks_of(plan(machine, {.gpus_per_rank = 2})), ElementsAre("0,3", "1,2"));
  machine.gpus[0].links[2] = machine.gpus[2].links[0] = 50000;
  EXPECT_THAT(masks_of(plan(machine, {.gpus_per_rank = 2})), ElementsAre("0,2", "1,3"));
  EXPECT_THAT(masks_of(plan(machine, {.gpus = {"1", "0"}, .gpus_per_rank = 2})),
              ElementsAre("1,0"));
  EXPECT_THAT(plan(machine, {.gpus_per_rank = 3}).idle.gpus, SizeIs(1));
}

TEST(Plan, VisibilityDecidesTheMaskAndTheOrdinal) {
  const Plan rotated = plan(four_gpus(), {.ranks = 2, .visible = Visibility::rotate});
  EXPECT_THAT(masks_of(rotated), ElementsAre("0,1,2,3", "1,2,3,0"));
  EXPECT_THAT(values_of(rotated, "RANKBIND_DEVICE"), Each("0"));
  const Plan all = plan(four_gpus(), {.gpus = {"3", "1"}, .visible = Visibility::all});
  EXPECT_THAT(masks_of(all), Each("3,1"));
  EXPECT_THAT(values_of(all, "RANKBIND_DEVICE"), ElementsAre("0", "1"));
}

TEST(Plan, CoreModes) {
  const auto cpus = [](CoreMode mode, std::vector<std::string> gpus) {
    return cpus_of(plan(four_gpus(), {.gpus = std::move(gpus), .cores = mode}));
  };
  EXPECT_THAT(cpus(CoreMode::split, {"2"}), ElementsAre("4-7"));
  EXPECT_THAT(cpus(CoreMode::per_gpu, {"2"}), ElementsAre("6-7"));
  EXPECT_THAT(cpus(CoreMode::shared, {"1", "2"}), Each("4-7"));
  EXPECT_THAT(cpus(CoreMode::socket, {"0", "3"}), ElementsAre("8-15", "0-3"));
}

TEST(Plan, AFixedShareComesFromFartherAwayOnlyWithAWarning) {
  EXPECT_THAT(cpus_of(plan(four_gpus(), {.cores_per_rank = 1})), ElementsAre("12", "4", "6", "0"));
  const Plan wide = plan(four_gpus(), {.cores_per_rank = 3});
  EXPECT_THAT(cpus_of(wide), ElementsAre("12-14", "3-5", "6-8", "0-2"));
  EXPECT_THAT(wide.warnings, AllOf(SizeIs(2), Each(HasSubstr("too few of the CPUs near"))));
  EXPECT_THAT([] { plan(four_gpus(), {.cores_per_rank = 5}); }, Rejects("cannot fit"));
}

TEST(Plan, AFarGpuTakesTheNearestFreeCores) {
  const Plan result = plan(four_gpus(), {.pool = CpuSet::range(0, 11)});
  EXPECT_THAT(cpus_of(result), ElementsAre("8-11", "4-5", "6-7", "0-3"));
  EXPECT_EQ(result.ranks[0].numa_nodes, NodeSet{2});
  EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("none of the CPUs near GPU 0")));
}

TEST(Plan, ThreadsAreSplitBeforeTheyAreShared) {
  const Topology machine = make_machine({1, 1, 1, 2, 2});
  EXPECT_THAT(cpus_of(plan(machine, {.ranks = 2})), ElementsAre("0,2", "1,3"));
  EXPECT_THAT(cpus_of(plan(machine, {.ranks = 2, .smt = false})), ElementsAre("0", "1"));
  const Plan threads = plan(machine, {.ranks = 4});
  EXPECT_THAT(cpus_of(threads), ElementsAre("0", "2", "1", "3"));
  EXPECT_THAT(threads.warnings, ElementsAre(HasSubstr("shares a core")));
  EXPECT_THAT(plan(machine, {.ranks = 8}).warnings, ElementsAre(HasSubstr("shares a CPU")));
}

TEST(Plan, SharesStayWithinCachesWhenThatCostsNobodyACore) {
  EXPECT_THAT(
      cpus_of(plan(make_machine({1, 1, 4, 3, 1}), {.ranks = 4, .cpus = CpuSet::range(0, 11)})),
      ElementsAre("0-2", "3-5", "6-8", "9-11"));
  const Plan result = plan(make_machine({1, 1, 7, 4, 1}), {.ranks = 6});
  EXPECT_EQ(result.ranks[5].cpus.str(), "20-23");
  EXPECT_EQ(result.idle.cpus.str(), "24-27");
}

TEST(Plan, WithoutGpusEachNumaNodeGetsARank) {
  EXPECT_THAT(cpus_of(plan(make_machine({}), {.pool = CpuSet::range(1, 11)})),
              ElementsAre("1-3", "4-7", "8-11"));
}

TEST(Plan, MemoryMovesToTheNearestAllowedNode) {
  Topology machine = four_gpus();
  machine.allowed_nodes = {0, 1, 2};
  const Plan result = plan(machine, {.ranks = 1});
  EXPECT_EQ(result.ranks[0].numa_nodes, NodeSet{2});
  EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("NUMA node 3")));
}

TEST(Plan, NicsCanBeChosenByName) {
  Topology machine = four_gpus();
  Nic& ethernet = add_nic(machine, {machine.cpus, {}});
  ethernet.name = "eth0";
  ethernet.kind = NicKind::ethernet;
  EXPECT_THAT(values_of(plan(machine, {.nics = {"eth*"}}), "UCX_NET_DEVICES"), Each("eth0"));
  EXPECT_THAT(
      values_of(plan(machine, {.nics = {"*_1"}, .libfabric = true}), "FI_VERBS_DEVICE_NAME"),
      Each("mlx5_1"));
  EXPECT_THAT(plan(machine, {}).ranks[0].env, Not(Contains(Key(StartsWith("FI_")))));
  machine.nics[1].active_ports.clear();
  EXPECT_THAT(values_of(plan(machine, {}), "RANKBIND_NICS"), Each("mlx5_0"));
  EXPECT_THAT([&] { plan(machine, {.nics = {"mlx5_1"}}); }, Rejects("is down"));
}

TEST(Plan, KeepsWhatTheUserSetButNotWhatAnOuterRankbindSet) {
  const Environment users{{"UCX_NET_DEVICES", "mine:1"}, {"OMP_NUM_THREADS", "7"}};
  const RankPlan kept = plan(four_gpus(), {.environment = users}).ranks[0];
  EXPECT_THAT(environment_of(kept, users), IsSupersetOf(users));

  const Environment outer = plan(four_gpus(), {}).ranks[0].env;
  const Plan inner = plan(four_gpus(), {.ranks = 2, .environment = outer});
  EXPECT_THAT(values_of(inner, "OMP_NUM_THREADS"), Each("2"));
}

TEST(Plan, BindsOnlyWhatIsAskedFor) {
  const RankPlan rank = plan(four_gpus(), {.bind_to = {false, true, false}}).ranks[0];
  EXPECT_TRUE(rank.cpus.empty());
  EXPECT_EQ(rank.numa_nodes, NodeSet{3});
  EXPECT_THAT(rank.env,
              AllOf(Contains(Key("CUDA_VISIBLE_DEVICES")), Not(Contains(Key("UCX_NET_DEVICES")))));
}

TEST(Plan, TravelsInTheEnvironment) {
  RankPlan rank = plan(four_gpus(Vendor::amd, true), {.memory = MemoryPolicy::strict}).ranks[2];
  rank.reasons.clear();
  EXPECT_EQ(decode_rank(encode_rank(rank)), rank);
  EXPECT_THAT([] { decode_rank(R"({"rank": 1})"); }, Rejects("RANKBIND_PLAN"));
  EXPECT_THAT([] { decode_rank(std::string(100000, '[')); }, Rejects("nests deeper"));
}

TEST(Plan, RanksWithoutAGpuTakeTheCoresThatTheOthersLeave) {
  for (const CoreMode cores : {CoreMode::split, CoreMode::per_gpu, CoreMode::socket}) {
    const Plan result = plan(four_gpus(), {.cores = cores, .programs = {{2, 0}, {4, 1}}});
    CpuSet taken;
    for (const RankPlan& rank : result.ranks) {
      EXPECT_FALSE(rank.cpus.empty() || rank.cpus.intersects(taken)) << rank.rank;
      EXPECT_EQ(rank.env.at("CUDA_VISIBLE_DEVICES"),
                rank.rank < 2 ? "" : std::to_string(rank.rank - 2));
      EXPECT_EQ(rank.numa_nodes.size(), 1) << rank.rank;
      taken |= rank.cpus;
    }
    EXPECT_THAT(result.warnings, testing::IsEmpty());
  }
}

TEST(Plan, ALaterNodeGetsItsPartOfSeveralPrograms) {
  const Plan result =
      plan(four_gpus(), {.ranks = 2, .first_rank = 2, .programs = {{1, 0}, {2, 2}, {9, 1}}});
  EXPECT_EQ(result.ranks.at(0).gpus.size(), 2);
  EXPECT_EQ(result.ranks.at(1).gpus.size(), 1);
  EXPECT_THAT(result.ranks[0].gpus, testing::Not(testing::Contains(result.ranks[1].gpus[0])));
}

TEST(Plan, AJobWithoutGpusIsShownNone) {
  Topology machine = four_gpus(Vendor::intel);
  machine.allocated_gpus = IdSet();
  EXPECT_EQ(plan(machine, {.ranks = 1}).ranks[0].env.at("ZE_AFFINITY_MASK"), "-1");
}

}  // namespace
}  // namespace rankbind
