#include "machines.hpp"
#include "plan/gpu_mask.hpp"

namespace rankbind {
namespace {

using namespace testing;
using Ids = std::vector<int>;

Ids shown(const Topology& machine, const Environment& environment) {
  Ids ids;
  for (const auto& device : visible_gpus(machine, environment).devices) {
    ids.push_back(device.gpu->id);
  }
  return ids;
}

void expect_readings(const Topology& machine, const std::string& variable,
                     const std::map<std::string, Ids>& cases) {
  for (const auto& [mask, ids] : cases) {
    EXPECT_EQ(shown(machine, {{variable, mask}}), ids) << variable << '=' << mask;
  }
}

TEST(IdSet, ReadsAndWritesKernelLists) {
  EXPECT_EQ(IdSet::parse(" 8, 0 - 3,4,63-200\r\n").str(), "0-4,8,63-200");
  EXPECT_EQ(IdSet::parse("0-65535").size(), 65536);
  EXPECT_EQ(IdSet({1, 100}) - IdSet({100}), IdSet({1}));
  for (const char* list : {"1,,2", "3-1", "-1", "1-", "x", "1 2", "0-99999999999"}) {
    EXPECT_THAT([&] { IdSet::parse(list); }, Rejects("is not a list")) << list;
  }
  EXPECT_THAT([] { IdSet::parse("0-70000"); }, Rejects("limit"));
}

TEST(CudaMask, IsReadAsCudaReadsIt) {
  expect_readings(four_gpus(Vendor::nvidia, true), "CUDA_VISIBLE_DEVICES",
                  {{"", {}},
                   {"-1", {}},
                   {"3,0", {3, 0}},
                   {"0,2,-1,1", {0, 2}},
                   {"0, 1, 2, 1", {}},
                   {"1gpu2,2ampere", {1, 2}},
                   {"2, +3, -0, 5", {2, 3, 0}},
                   {"1,3,two,0", {1, 3}},
                   {"GPU-ab2,gpu-AB0", {2, 0}},
                   {"GPU-ab2,GPU-ab20", {}},
                   {"GPU-ab1, 2", {1}},
                   {"2,GPU-ab1", {2}},
                   {"GPU-ab1,GPU-ab,GPU-ab2", {1}},
                   {"GPU-ff", {}},
                   {"MIG-GPU-ab3/1/0", {3}}});
}

TEST(CudaMask, SaysWhyItShowsLessThanWasMeant) {
  const auto fault = [](const char* mask) {
    return visible_gpus(four_gpus(), {{"CUDA_VISIBLE_DEVICES", mask}}).fault;
  };
  EXPECT_THAT(fault("0,9"), HasSubstr("'9' is not a valid GPU ID"));
  EXPECT_THAT(fault("0,0"), HasSubstr("repeats"));
  for (const char* deliberate : {"", "-1", "NoDevFiles", "0,1,"}) EXPECT_EQ(fault(deliberate), "");
}

TEST(CudaMask, UuidsAreNotGuessedAt) {
  for (const char* mask : {"GPU-ab", "MIG-ab"}) {
    EXPECT_THAT([&] { shown(four_gpus(), {{"CUDA_VISIBLE_DEVICES", mask}}); }, Rejects("names a"));
  }
}

TEST(CudaMask, IndicesOfUnlikeGpusAreInDoubtWithoutPciOrder) {
  Topology machine = four_gpus();
  machine.gpus[2].model = "faster";
  Environment environment{{"CUDA_VISIBLE_DEVICES", "0"}};
  EXPECT_THAT(visible_gpus(machine, environment).doubt, HasSubstr("fastest"));
  environment["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
  EXPECT_EQ(visible_gpus(machine, environment).doubt, "");
}

TEST(CudaMask, CountsOnlyWhatTheCgroupAllows) {
  Topology machine = four_gpus();
  machine.gpus[0].mask_index = machine.gpus[2].mask_index = std::nullopt;
  machine.gpus[1].mask_index = 0;
  machine.gpus[3].mask_index = 1;
  expect_readings(machine, "CUDA_VISIBLE_DEVICES", {{"1", {3}}, {"0,2", {1}}});
  const RankPlan second = plan(machine, {}).ranks.at(1);
  EXPECT_EQ(second.gpus.at(0).id, 3);
  EXPECT_EQ(second.env.at("CUDA_VISIBLE_DEVICES"), "1");
  EXPECT_THAT([&] { plan(machine, {.gpus = {"0"}}); }, Rejects("withheld"));
}

TEST(CudaMask, EachMigInstanceGetsARankNearItsParent) {
  Topology machine = four_gpus(Vendor::nvidia, true);
  machine.gpus[0].partitions = {"MIG-01", "MIG-02"};
  const Plan result = plan(machine, {.environment = {{"CUDA_VISIBLE_DEVICES", "MIG-02,MIG-01"}}});
  EXPECT_THAT(cpus_of(result), ElementsAre("12-13", "14-15"));
  EXPECT_EQ(result.ranks[0].env.at("CUDA_VISIBLE_DEVICES"), "MIG-02");
}

TEST(CudaMask, HasIndicesUnlessTheyWouldBeUncertainOrUnwanted) {
  Topology machine = four_gpus(Vendor::nvidia, true);
  const std::string uuid = machine.gpus[1].uuid;
  const auto mask = [&](Request request) {
    request.gpus = {"1"};
    return plan(machine, request).ranks[0].env.at("CUDA_VISIBLE_DEVICES");
  };
  EXPECT_THAT(plan(machine, {}).ranks[1].env,
              AllOf(Contains(Pair("CUDA_VISIBLE_DEVICES", "1")),
                    Contains(Pair("CUDA_DEVICE_ORDER", "PCI_BUS_ID"))));
  EXPECT_EQ(mask({.mask_form = MaskForm::uuid}), uuid);
  EXPECT_EQ(mask({.environment = {{"CUDA_VISIBLE_DEVICES", "GPU-ab1"}}}), uuid);
  EXPECT_EQ(mask({.environment = {{"CUDA_VISIBLE_DEVICES", uuid}}, .mask_form = MaskForm::index}),
            "1");
  EXPECT_EQ(mask({.environment = {{"CUDA_MPS_PIPE_DIRECTORY", "/tmp/mps"}}}), uuid);
  machine.gpus[0].index_is_certain = false;
  EXPECT_EQ(mask({}), uuid);
  machine.gpus[2].uuid = uuid;
  EXPECT_EQ(mask({}), "1");
  EXPECT_THAT([&] { mask({.mask_form = MaskForm::uuid}); }, Rejects("no UUIDs of their own"));
}

TEST(CudaMask, CanBeKept) {
  const RankPlan rank = plan(four_gpus(), {.visible = Visibility::keep,
                                           .environment = {{"CUDA_VISIBLE_DEVICES", "3,0"}}})
                            .ranks[1];
  EXPECT_THAT(rank.env, Not(Contains(Key(StartsWith("CUDA_")))));
  EXPECT_EQ(std::tuple(rank.device, rank.cpus.str()), std::tuple(1, "12-15"));
}

TEST(RocmMask, KeepsToTheUsersVariable) {
  for (const char* name : {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}) {
    const RankPlan rank =
        plan(four_gpus(Vendor::amd, true), {.environment = {{name, "2,3"}}}).ranks[1];
    EXPECT_THAT(rank.env, Contains(Key(EndsWith("_VISIBLE_DEVICES"))).Times(1));
    EXPECT_EQ(rank.env.at(name), "3");
    EXPECT_THAT(rank.unset, Not(Contains(name)));
  }
}

TEST(Masks, CountADisplayGpuThatGetsNoRank) {
  Topology machine = four_gpus(Vendor::intel);
  machine.gpus[0].integrated = true;
  const Plan all = plan(machine, {});
  ASSERT_EQ(all.ranks.size(), 3);
  EXPECT_THAT(all.ranks[0].env, AllOf(Contains(Pair("ZE_AFFINITY_MASK", "1")),
                                      Contains(Pair("ZE_ENABLE_PCI_ID_DEVICE_ORDER", "1"))));
  // Without that variable, Level Zero counts it last.
  EXPECT_EQ(plan(machine, {.environment = {{"ZE_AFFINITY_MASK", "0"}}}).ranks.at(0).gpus[0].id, 1);
  EXPECT_EQ(plan(machine, {.gpus = {"0"}}).ranks.at(0).gpus[0].id, 0);
}

TEST(RocmMask, IsReadAsRocmReadsIt) {
  const Topology machine = four_gpus(Vendor::amd, true);
  expect_readings(
      machine, "ROCR_VISIBLE_DEVICES",
      {{"", {}}, {"2,0,2,1", {2, 0}}, {"1,7,2", {1}}, {"GPU-ab3,0", {3, 0}}, {"GPU-XX", {}}});
  expect_readings(machine, "HIP_VISIBLE_DEVICES", {{"", {0, 1, 2, 3}}, {"2,0,2,1", {2, 0, 1}}});
}

TEST(RocmMask, HipIndexesWhatRocrLeft) {
  const Topology machine = four_gpus(Vendor::amd);
  Environment environment{{"ROCR_VISIBLE_DEVICES", "3,2,1"}, {"CUDA_VISIBLE_DEVICES", "2"}};
  EXPECT_EQ(shown(machine, environment), Ids{1});
  environment["HIP_VISIBLE_DEVICES"] = "1,0";
  EXPECT_EQ(shown(machine, environment), (Ids{2, 3}));

  const RankPlan rank = plan(machine, {.environment = environment}).ranks.at(0);
  EXPECT_EQ(rank.env.at("ROCR_VISIBLE_DEVICES"), "2");
  EXPECT_THAT(rank.unset, IsSupersetOf({"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}));
}

TEST(RocmMask, SlurmsCopiesOfOneListDoNotStack) {
  EXPECT_EQ(
      shown(four_gpus(Vendor::amd),
            {{"ROCR_VISIBLE_DEVICES", "2"}, {"CUDA_VISIBLE_DEVICES", "2"}, {"SLURM_JOB_ID", "1"}}),
      Ids{2});
}

TEST(LevelZeroMask, IsNotReadAgainstAFileThatCountsOtherwise) {
  Topology machine = four_gpus(Vendor::intel);
  machine.gpus[2].pci = machine.gpus[1].pci;
  const Environment cards{{"ZE_AFFINITY_MASK", "1"}, {"ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE"}};
  EXPECT_THAT([&] { shown(machine, cards); }, Rejects("counts cards"));
}

TEST(LevelZeroMask, NamesTilesUnaskedOnlyIfTheJobSaysComposite) {
  Topology machine = four_gpus(Vendor::intel);
  for (Gpu& gpu : machine.gpus) gpu.tiles = 2;
  Request request{.ranks = 8};
  EXPECT_EQ(plan(machine, request).ranks[4].env.at("ZE_AFFINITY_MASK"), "0");
  request.environment["ZE_FLAT_DEVICE_HIERARCHY"] = "COMPOSITE";
  EXPECT_EQ(plan(machine, request).ranks[4].env.at("ZE_AFFINITY_MASK"), "0.1");
}

TEST(LevelZeroMask, HasNoOrderAndMayNameTiles) {
  const Topology machine = four_gpus(Vendor::intel);
  expect_readings(machine, "ZE_AFFINITY_MASK",
                  {{"", {0, 1, 2, 3}},
                   {"3,1,3", {1, 3}},
                   {"9,2", {2}},
                   {"1.0,1.1", {1, 1}},
                   {"1.9", {}},
                   {"1.0,1", {1}}});
  const Plan tiles = plan(machine, {.environment = {{"ZE_AFFINITY_MASK", "1.0,1.1"}}});
  EXPECT_THAT(tiles.ranks.at(1).env,
              AllOf(Contains(Pair("ZE_AFFINITY_MASK", "1.1")),
                    Contains(Pair("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE"))));
  const Plan all = plan(machine, {.gpus = {"3", "1"}, .visible = Visibility::all});
  EXPECT_EQ(all.ranks[0].env.at("RANKBIND_DEVICE"), "1");
  EXPECT_THAT([&] { plan(machine, {.visible = Visibility::rotate}); }, Rejects("no order"));
}

}  // namespace
}  // namespace rankbind
