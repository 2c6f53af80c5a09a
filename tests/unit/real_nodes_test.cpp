#include "check/diagnosis.hpp"
#include "check/neighbours.hpp"
#include "discover/recording.hpp"
#include "machines.hpp"
#include "plan/openmp.hpp"

namespace rankbind {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

std::string nics_by_rank(const Topology& machine, const Request& request = {}) {
  Words lists;
  for (const RankPlan& rank : plan(machine, request).ranks) lists.push_back(join(rank.nics));
  return join(lists, " ");
}

TEST(NicChoice, KeepsToOneFabric) {
  Topology machine = four_gpus();
  machine.nics[0].fabric = Fabric::infiniband;
  machine.nics[0].bandwidth = 16;
  machine.nics[1].bandwidth = 32;
  EXPECT_EQ(nics_by_rank(machine), "mlx5_0 mlx5_0 mlx5_0 mlx5_0");
  EXPECT_THAT(plan(machine, {}).reasons,
              Contains(HasSubstr("mlx5_1: the RoCE fabric is left out")));
  EXPECT_THAT(plan(machine, {}).warnings, testing::IsEmpty());
  EXPECT_EQ(nics_by_rank(machine, {.nics = {"mlx5*"}}), "mlx5_1 mlx5_0 mlx5_0 mlx5_0");
  machine.nics[1].bandwidth = 33;
  EXPECT_EQ(nics_by_rank(machine), "mlx5_1 mlx5_1 mlx5_1 mlx5_1");
}

TEST(NicChoice, TakesARocePortWithoutAnAddressOnlyIfNoneHasOne) {
  Topology machine = four_gpus();
  for (Nic& nic : machine.nics) nic.has_address = false;
  EXPECT_EQ(nics_by_rank(machine), "mlx5_1 mlx5_0 mlx5_0 mlx5_0");
  machine.nics[0].has_address = true;
  EXPECT_EQ(nics_by_rank(machine), "mlx5_0 mlx5_0 mlx5_0 mlx5_0");
}

TEST(NicChoice, LeavesToLibfabricWhatUcxCannotUse) {
  Topology machine = four_gpus();
  for (Nic& nic : machine.nics) {
    nic.obstacle = "UCX does not use iWARP";
    nic.libfabric_only = true;
  }
  EXPECT_EQ(nics_by_rank(machine), "   ");
  EXPECT_THAT(plan(machine, {}).reasons, Contains(HasSubstr("--libfabric")));
  const Environment set = plan(machine, {.libfabric = true}).ranks[0].env;
  EXPECT_TRUE(set.at("FI_VERBS_DEVICE_NAME") == "mlx5_1" && !set.contains("UCX_NET_DEVICES"));
  EXPECT_THAT([&] { plan(machine, {.nics = {"mlx5_0"}}); }, Rejects("does not use iWARP"));
}

TEST(NicChoice, SharesNoneWhileAnEquallyNearOneIsIdle) {
  Topology machine = make_machine({.sockets = 1, .nodes_per_socket = 1});
  for (const int bridge : {0, 1, 2, 3}) add_gpu(machine, {machine.cpus, {bridge, bridge}});
  for (const int bridge : {0, 0, 2, 8, 9}) add_nic(machine, {machine.cpus, {bridge, bridge}});
  EXPECT_EQ(nics_by_rank(machine), "mlx5_0,mlx5_1 mlx5_3 mlx5_2 mlx5_4");
  machine.nics.pop_back();
  EXPECT_EQ(nics_by_rank(machine), "mlx5_0 mlx5_1 mlx5_2 mlx5_3");
}

TEST(CoreKinds, AreSharedOutEvenly) {
  Topology machine = make_machine({.sockets = 1, .nodes_per_socket = 1, .cores_per_cache = 14});
  machine.core_kinds = {CpuSet::range(0, 5), CpuSet::range(6, 13)};
  EXPECT_THAT(cpus_of(plan(machine, {.ranks = 2})), ElementsAre("0-2,6-9", "3-5,10-13"));
  EXPECT_THAT(cpus_of(plan(machine, {.ranks = 4})),
              ElementsAre("0-1,6-7", "2-3,8-9", "4,10-11", "5,12-13"));
}

TEST(CpuQuota, LimitsThreadsAndIsNoWarning) {
  Topology machine = four_gpus();
  machine.cpu_quota = 9.5;
  const Plan result = plan(machine, {});
  EXPECT_EQ(result.ranks[0].env.at("OMP_NUM_THREADS"), "2");
  EXPECT_THAT(result.reasons, Contains(HasSubstr("quota")));
  EXPECT_THAT(result.warnings, testing::IsEmpty());
  EXPECT_FALSE(plan(machine, {.environment = {{"OMP_NUM_THREADS", "3"}}})
                   .ranks[0]
                   .env.contains("OMP_NUM_THREADS"));
}

TEST(IdleCores, NameAnOptionThatUsesThem) {
  const Topology machine = four_gpus();
  EXPECT_THAT(plan(machine, {}).reasons,
              Contains("4 cores left idle; --cores socket would use more"));
  EXPECT_TRUE(plan(machine, {.cores = CoreMode::socket}).idle.cpus.empty());
  EXPECT_THAT(plan(machine, {.ranks = 2, .cores = CoreMode::socket}).reasons,
              Contains(HasSubstr("more ranks")));
}

TEST(OpenMp, PlacesAreReadAsTheRuntimesReadThem) {
  const Topology machine = make_machine({});
  for (const auto& [places, cpus] :
       std::vector<std::pair<const char*, const char*>>{{"{4:2}:2:2", "4-7"},
                                                        {"{4:4,!5}", "4,6-7"},
                                                        {"4,5,6,!5", "4,6"},
                                                        {"7:2:-2", "5,7"},
                                                        {"Cores(3)", "4-6"},
                                                        {"{0},{4}", "4"},
                                                        {"{0:2}", ""},
                                                        {"{", ""},
                                                        {"(", ""}}) {
    const auto found = openmp_pinning(machine, {{"OMP_PLACES", places}}, CpuSet::range(4, 7));
    EXPECT_EQ(found.empty() ? "" : found[0].cpus.str(), cpus) << places;
  }
}

TEST(Fabrics, ARankThatSharesNoneWithItsJobFails) {
  std::vector<Record> records;
  for (const Words& fabrics :
       {Words{"InfiniBand"}, {"InfiniBand"}, {"RoCE"}, {}, {"RoCE", "InfiniBand"}}) {
    records.push_back({.report = {.rank = static_cast<int>(records.size())},
                       .host = std::to_string(records.size()),
                       .uses = {.fabrics = fabrics}});
  }
  find_split_fabrics(records);
  for (const Record& record : records) {
    EXPECT_EQ(record.findings.size(), record.host == "2" ? 1 : 0);
  }
}

TEST(Recording, KeepsEverythingButAddresses) {
  Topology machine = four_gpus(Vendor::amd, true);
  machine.cpu_quota = 2.5;
  machine.allocated_gpus = IdSet{1};
  machine.gpus[3].mask_index.reset();
  machine.nics[0].obstacle = "why";
  machine.nics[1].has_address = false;
  Hardware replayed = read_recording(write_recording(machine));
  replayed.topology.gpus = replayed.gpus.at(Vendor::amd);
  EXPECT_TRUE(replayed.topology == machine);

  machine.ip_interface = "enx0242ac110002";
  EXPECT_THAT(write_recording(machine), testing::Not(HasSubstr("0242ac")));
  machine.cores.pop_back();
  EXPECT_THAT([&] { read_recording(write_recording(machine)); }, Rejects("cores do not have all"));
  EXPECT_THAT([] { read_recording(R"({"recording": 2})"); }, Rejects("its version is '2'"));
}

struct NodeToDiagnose {
  Topology topology = four_gpus();
  NodeSettings settings{.numa_balancing = true,
                        .is_bare_x86 = true,
                        .has_open_driver = true,
                        .memlock = ~0ULL,
                        .shared_memory = 1ULL << 35};

  NodeToDiagnose() {
    topology.nics[0].pci = PciAddress{.bus = 0x80};
    settings.links[*topology.nics[0].pci] = {16, 16, 16, 16, 16, 32};
    for (const Gpu& gpu : topology.gpus) {
      settings.links[gpu.pci] = {16, 16, 16, 2.5, 32, 32};
      settings.iommu[gpu.pci] = "identity";
    }
    for (const int node : {0, 1, 2, 3}) settings.memory[node] = {100, 40, 55};
  }

  PcieLink& gpu_link() { return settings.links[topology.gpus[0].pci]; }
  PcieLink& nic_link() { return settings.links[*topology.nics[0].pci]; }
};

TEST(Doctor, FindsEachFaultAndRaisesNoFalseAlarm) {
  using Node = NodeToDiagnose;
  for (const auto& [change, kinds] : std::vector<std::pair<void (*)(Node&), const char*>>{
           {[](Node&) {}, ""},
           {[](Node& node) { node.topology.gpus[0].locality.cpus = node.topology.cpus; },
            "no-locality"},
           {[](Node& node) { node.topology.cpu_quota = 4; }, "cpu-quota"},
           {[](Node& node) { node.topology.nics[0].obstacle = "why"; }, "nic-unusable"},
           {[](Node& node) { node.topology.nics[0].fabric = Fabric::infiniband; }, "mixed-fabrics"},
           {[](Node& node) {
              node.settings.memory[3] = {100, 5, 80};
            },
            "page-cache"},
           {[](Node& node) {
              node.settings.memory[2] = {100, 5, 80};
            },
            ""},
           {[](Node& node) { node.settings.may_set_policy = false; },
            "no-memory-policy numa-balancing"},
           {[](Node& node) { node.gpu_link().width = 8; }, ""},
           {[](Node& node) { node.gpu_link().width = node.gpu_link().port_width = 8; },
            "pcie-link"},
           {[](Node& node) { node.nic_link().width = 8; }, "pcie-link"},
           {[](Node& node) { node.nic_link().speed = 8; }, "pcie-link"},
           {[](Node& node) { node.settings.has_open_driver = false; }, "no-gpudirect"},
           {[](Node& node) { node.settings.has_open_driver.reset(); }, ""},
           {[](Node& node) { node.settings.iommu.begin()->second = "DMA-FQ"; }, "iommu"},
           {[](Node& node) { node.settings.memlock = 65536; }, "memlock"},
           {[](Node& node) { node.settings.shared_memory = 64 << 20; }, "small-shm"},
           {[](Node& node) { node.settings = {}; }, ""}}) {
    Node node;
    change(node);
    Words found;
    for (const Finding& one : diagnose(node.topology, node.settings).findings) {
      found.push_back(one.kind);
    }
    EXPECT_EQ(join(found, " "), kinds);
  }
  EXPECT_THAT(diagnose(four_gpus(), {}).unknown, Contains("GPUDirect RDMA"));
}

}  // namespace
}  // namespace rankbind
