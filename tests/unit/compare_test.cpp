#include "check/compare.hpp"

#include "observations.hpp"
#include "rankbind/bind.hpp"

namespace rankbind {
namespace {

using namespace testing;

/// Rank 1 has GPU 1, CPUs 4-5, NUMA node 1 and mlx5_0.
RankPlan planned_rank(const Request& request = {}) {
  return plan(checked_node(), request).ranks.at(1);
}

/// The verdicts on GPU, CPU, memory and network: '.' passes, F fails, u is unavailable, s skipped.
std::string verdicts(const Report& report) {
  std::string letters;
  for (const auto& entry : report.checks()) {
    letters += ".Fus"[static_cast<int>(entry.second->status)];
  }
  return letters;
}

Change with_devices(const char* list) { return with_variable("UCX_NET_DEVICES", list); }
Change with_mask(const char* list) { return with_variable("CUDA_VISIBLE_DEVICES", list); }

Change with_policy(NumaPolicy::Mode mode, const NodeSet& nodes) {
  return [=](Observation& seen) { seen.policy = NumaPolicy{mode, nodes}; };
}

Change with_open_gpu(int id) {
  return [id](Observation& seen) {
    seen.inspected = Inspection{.gpu_files = {seen.topology.gpus[id].pci}};
  };
}

TEST(Compare, JudgesOneProcessByEachKindOfExpectation) {
  using enum NumaPolicy::Mode;
  struct Row {
    const char* what;
    std::vector<Change> changes;
    const char *by_plan, *by_file, *by_topology;
  };
  const std::vector<Row> rows{
      {"as planned", {}, "....", "....", "...."},
      {"fewer CPUs", {with_cpus("4")}, ".F..", ".F..", "...."},
      {"more near CPUs", {with_cpus("4-7")}, ".F..", ".F..", "...."},
      {"a far CPU", {with_cpus("4-5,8")}, ".F..", ".F..", ".F.."},
      {"another kind of policy", {with_policy(strict, {1})}, "..F.", "....", "...."},
      {"first touch", {with_policy(local, {})}, "..F.", "....", "...."},
      {"first touch from afar", {with_policy(local, {}), with_cpus("0")}, ".FF.", ".FF.", ".FF."},
      {"a far node", {with_policy(preferred, {2})}, "..F.", "..F.", "..F."},
      {"a forbidden policy", {[](auto& seen) { seen.policy.reset(); }}, "..u.", "..u.", "..u."},
      {"the neighbour's GPU", {with_mask("2")}, "F...", "F...", "...."},
      {"the same GPU, spelled otherwise", {with_mask("+1")}, "F...", "....", "...."},
      {"a second GPU", {with_mask("1,2")}, "F...", "F...", "s..."},
      {"a broken mask", {with_mask("1,9")}, "F...", "F...", "F..."},
      {"another ordinal", {with_variable("RANKBIND_DEVICE", "1")}, "F...", "F...", "...."},
      {"another GPU open", {with_open_gpu(2)}, "F...", "F...", "...."},
      {"its own GPU open", {with_open_gpu(1)}, "....", "....", "...."},
      {"another order", {with_devices("lo,mlx5_0:2,mlx5_0:1")}, "....", "....", "...."},
      {"one port of two", {with_devices("mlx5_0:2,lo")}, "...F", "...F", "...."},
      {"no port", {with_devices("mlx5_0,lo")}, "...F", "...F", "...."},
      {"a port that is not there", {with_devices("mlx5_0:3,lo")}, "...F", "...F", "...F"},
      {"another interface", {with_devices("mlx5_0:1,mlx5_0:2,eth0")}, "...F", "....", "...."},
      {"a far NIC too", {with_devices("mlx5_0:1,mlx5_0:2,mlx5_1:1,lo")}, "...F", "...F", "...F"},
      {"only an interface", {with_devices("lo")}, "...F", "...F", "...F"},
      {"an empty list", {with_devices("")}, "...F", "...F", "...F"},
      {"no list", {with_devices(nullptr)}, "...F", "...F", "...s"},
      {"a port went down",
       {[](auto& seen) { seen.topology.nics[0].active_ports = {1}; }},
       "...F",
       "...F",
       "...F"},
      {"no locality",
       {[](auto& seen) { seen.topology.gpus[1].locality.cpus = seen.topology.cpus; }},
       "....",
       "....",
       ".uu."},
  };
  const RankPlan rank = planned_rank();
  for (const Row& row : rows) {
    const Observation seen = changed(bound_as(rank), row.changes);
    EXPECT_EQ(verdicts(compare(expect_plan(rank, seen), seen)), row.by_plan) << row.what;
    EXPECT_EQ(verdicts(compare(expect_saved(rank, seen), seen)), row.by_file) << row.what;
    EXPECT_EQ(verdicts(compare(expect_nearness(seen), seen)), row.by_topology) << row.what;
  }
}

TEST(Compare, WhatWasNotBoundIsNeverAPass) {
  const std::vector<std::tuple<const char*, Request, const char*>> rows{
      {"--bind-to none", {.bind_to = {false, false, false}}, ".sss"},
      {"no GPU", {.environment = {{"CUDA_VISIBLE_DEVICES", ""}}}, "u..."},
      {"the user's NICs", {.environment = {{"UCX_NET_DEVICES", "mlx5_1:1"}}}, "...s"},
      {"the user's typo", {.environment = {{"UCX_NET_DEVICES", "mlx5-1:1"}}}, "...F"},
  };
  for (const auto& [what, request, outcome] : rows) {
    const RankPlan rank = planned_rank(request);
    Observation seen = bound_as(rank);
    seen.environment = environment_of(rank, request.environment);
    EXPECT_EQ(verdicts(compare(expect_plan(rank, seen), seen)), outcome) << what;
  }
}

TEST(Compare, KeepsValuesTyped) {
  const RankPlan rank = planned_rank();
  const Observation seen = changed(bound_as(rank), {with_cpus("0-1")});
  const Report report = compare(expect_plan(rank, seen), seen);
  EXPECT_EQ(report.cpu.expected, Value(CpuSet{4, 5}));
  EXPECT_EQ(report.cpu.actual, Value(CpuSet{0, 1}));
  EXPECT_EQ(text_of(report.memory.actual), "preferred 1");
  EXPECT_EQ(text_of(report.gpu.actual), "1 (0000:11:00.0)");
}

TEST(Compare, NamesTheLikelyCauseOfFarCpus) {
  const auto under = [](const Environment& launcher) -> Change {
    return [=](Observation& seen) { seen.member = find_membership(launcher, {}); };
  };
  const Change mpirun = under({{"OMPI_COMM_WORLD_LOCAL_RANK", "0"}});
  const std::vector<std::tuple<std::vector<Change>, const char*, const char*>> rows{
      {{with_cpus("0-15")}, "nothing bound", "rankbind -g 1"},
      {{with_cpus("0")}, "not near GPU 1", "rankbind -g 1"},
      {{with_cpus("0"), mpirun}, "default pinning", "mpirun ... rankbind"},
      {{with_cpus("0"), mpirun, with_variable("OMPI_MCA_orte_rankfile", "f")},
       "Open MPI or a",
       "mpirun"},
      {{with_cpus("0"), under({{"MPI_LOCALRANKID", "0"}})}, "Hydra or a wrapper", "mpirun"},
      {{with_cpus("0"), [](auto& seen) { seen.topology.allowed_cpus = {0}; }}, "cpuset", "docker"},
  };
  for (const auto& [changes, cause, fix] : rows) {
    const Observation seen = changed(bound_as(planned_rank()), changes);
    EXPECT_THAT(compare(expect_nearness(seen), seen).cpu.advice,
                FieldsAre(HasSubstr(cause), HasSubstr(fix)));
  }
}

TEST(Compare, AFileAndRrunReadADeviceListAlike) {
  const std::vector<std::tuple<Words, const char*, bool>> rows{
      {{"mlx5_0"}, "mlx5_0:2", true},           {{"mlx5_0:1"}, "mlx5_0", true},
      {{"mlx5_0:1"}, "mlx5_0:1,lo", true},      {{"mlx5_0:1"}, "mlx5_0:2", false},
      {{"mlx5_0:2"}, "mlx5_0", false},          {{"mlx5_0:1"}, "mlx5_0:1,mlx5_0:2", false},
      {{"mlx5_0"}, "mlx5_0:1,mlx5_1:1", false}, {{"mlx5_0", "mlx5_1"}, "mlx5_0:1", false},
  };
  for (const auto& [listed, actual, passes] : rows) {
    const Observation seen = changed(bound_as(planned_rank()), {with_devices(actual)});
    EXPECT_EQ(compare(expect_saved({.nics = listed}, seen), seen).ok(), passes) << actual;
    EXPECT_EQ(validate_binding({.ucx_net_devices = actual}, {.network_devices = listed}).ucx_ok,
              passes)
        << actual;
  }
}

TEST(Compare, RrunKeepsItsAnswersToOddValues) {
  EXPECT_TRUE(
      validate_binding({.numa_nodes = {-1, 99999}}, {.memory_binding = {99999, -1, -1}}).numa_ok);
  EXPECT_FALSE(validate_binding({.numa_nodes = {0}}, {.memory_binding = {-1}}).numa_ok);
  EXPECT_FALSE(validate_binding({}, {.memory_binding = {0}}).numa_ok);
  EXPECT_FALSE(
      validate_binding({.ucx_net_devices = "mlx5_0,lo"}, {.network_devices = {"mlx5_0"}}).ucx_ok);
  EXPECT_TRUE(
      validate_binding({.cpu_affinity = "junk", .ucx_net_devices = "junk"}, {}).all_passed());
  EXPECT_THAT([] { validate_binding({.cpu_affinity = "junk"}, {"0"}); }, Rejects("not a list"));
}

}  // namespace
}  // namespace rankbind
