#include "run/decide.hpp"

#include "machines.hpp"

namespace rankbind {
namespace {

const Environment under_mpirun{{"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
                               {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}};
const Environment under_rankbind{{"RANKBIND_LOCAL_RANK", "0"}, {"RANKBIND_PLAN", "{}"}};
const Environment batch_on_one_node{
    {"SLURM_JOB_ID", "1"}, {"SLURM_JOB_NUM_NODES", "1"}, {"SLURMD_NODENAME", "here"}};
const Environment batch_on_two_nodes{
    {"SLURM_JOB_ID", "1"}, {"SLURM_JOB_NUM_NODES", "2"}, {"SLURMD_NODENAME", "here"}};
const Environment salloc_shell{{"SLURM_JOB_ID", "1"}, {"SLURM_JOB_NUM_NODES", "1"}};
const Environment under_srun{{"SLURM_JOB_ID", "1"},
                             {"SLURM_JOB_NUM_NODES", "2"},
                             {"SLURM_STEP_ID", "0"},
                             {"SLURM_LOCALID", "0"},
                             {"SLURM_STEP_TASKS_PER_NODE", "1(x2)"}};

struct DecisionRow {
  const char* what;
  Environment environment;
  std::optional<int> ranks;
  RunOptions options;
  /// The decision as `outcome_of` writes it, or a part of the refusal.
  const char* outcome;
  Surroundings here;
};

std::string outcome_of(DecisionRow row) {
  row.options.placement.request = {.ranks = row.ranks, .environment = row.environment};
  row.here.host = "here.example";
  row.here.member = find_membership(row.environment, {});
  const auto [mode, ranks, outer, starter, hosts] = decide(row.options, row.here);
  std::string text =
      Words{"launch", "hybrid", "wrap", "hand over", "in front"}.at(static_cast<int>(mode));
  if (ranks) text += fmt::format(" {}", *ranks);
  if (outer) text += fmt::format(" in {} of {}", outer->launcher.name, outer->tasks_here());
  if (mode == Mode::hand_over) {
    text += " to " + Words{"mpirun", "srun"}.at(static_cast<int>(starter));
  }
  return text;
}

TEST(Decide, ChoosesTheMode) {
  const Surroundings no_pmix{.needs_mpirun = true};
  const Surroundings launcher{.is_launcher = true};
  const Surroundings pbs_here{.batch_hosts = [] { return Hosts{{"here", 2}}; }};
  const std::vector<DecisionRow> rows{
      {"a workstation", {}, {}, {}, "launch"},
      {"-n", {}, 3, {}, "launch 3"},
      {"this host by name", {}, {}, {.hosts = {{"here", 2}}}, "launch 2"},
      {"-n below this host's count", {}, 1, {.hosts = {{"localhost", 2}}}, "launch 1"},
      {"another host", {}, {}, {.hosts = {{"there"}}}, "hand over to mpirun"},
      {"two hosts", {}, 4, {.hosts = {{"here"}, {"there"}}}, "hand over 4 to mpirun"},
      {"--mpi mpirun", {}, {}, {.mpi = MpiMode::mpirun}, "hand over to mpirun"},
      {"Open MPI without PMIx", {}, {}, {}, "hand over to mpirun", no_pmix},
      {"the same with --mpi none", {}, {}, {.mpi = MpiMode::none}, "launch", no_pmix},
      {"the same as a rank", under_mpirun, {}, {}, "wrap in Open MPI of 2", no_pmix},
      {"Cray's MPI on one node",
       batch_on_one_node,
       2,
       {},
       "hand over 2 to srun",
       {.needs_site_launcher = true}},
      {"a launcher", batch_on_two_nodes, {}, {}, "in front", launcher},
      {"copies of it", {}, 2, {}, "launch 2", launcher},
      {"a launcher as a node's one task", under_srun, {}, {}, "in front", launcher},
      {"as one of two", under_mpirun, {}, {}, "wrap in Open MPI of 2", launcher},
      {"--ppn", {}, {}, {.ranks_per_node = 3}, "launch 3"},
      {"--oversubscribe", {}, 3, {.hosts = {{"here", 2}}, .oversubscribe = true}, "launch 3"},
      {"PBS on this node", {}, {}, {}, "launch 2", pbs_here},
      {"-n above its count", {}, 5, {}, "launch 5", pbs_here},
      {"a rank of mpirun", under_mpirun, {}, {}, "wrap in Open MPI of 2"},
      {"--local-size", under_mpirun, {}, {.local_size = 5}, "wrap in Open MPI of 5"},
      {"-n in a rank of mpirun", under_mpirun, 2, {}, "hybrid 2 in Open MPI of 2"},
      {"a rank of ours", under_rankbind, {}, {}, "wrap in rankbind of 1"},
      {"-n in a rank of ours", under_rankbind, 2, {.places = true}, "launch 2"},
      {"a batch script on one node", batch_on_one_node, {}, {}, "launch"},
      {"a batch script on two", batch_on_two_nodes, {}, {}, "hand over to srun"},
      {"-H localhost in it", batch_on_two_nodes, {}, {.hosts = {{"localhost"}}}, "launch"},
      {"probes in it",
       batch_on_two_nodes,
       2,
       {.program = {.is_probe = true}},
       "hand over 2 to srun"},
      {"a salloc shell", salloc_shell, 2, {}, "hand over 2 to srun"},
      {"a task of srun", under_srun, {}, {.slurm = true}, "wrap in Slurm of 1"},
      {"--reserve -n in it", under_srun, 4, {.reserve = true}, "hybrid 4 in Slurm of 1"},
  };
  for (const DecisionRow& row : rows) EXPECT_EQ(outcome_of(row), row.outcome) << row.what;
}

TEST(Decide, RefusesWhatTheModeCannotDo) {
  const Supervision keep_going{.keep_going = true};
  const std::vector<DecisionRow> rows{
      {"--slurm", batch_on_one_node, {}, {.slurm = true}, "needs a task that srun started"},
      {"--local-size alone", {}, {}, {.local_size = 2}, "use -n here"},
      {"--local-size too small", under_mpirun, {}, {.local_size = 1}, "this is local rank 1"},
      {"--reserve in our rank", under_rankbind, 1, {.reserve = true}, "would wait for ever"},
      {"--reserve, wrapping", under_mpirun, {}, {.reserve = true}, "not for another launcher's"},
      {"--reserve, handing over", salloc_shell, {}, {.reserve = true}, "not for another"},
      {"--keep-going, wrapping", under_mpirun, {}, {.supervision = keep_going}, "up to Open MPI"},
      {"--keep-going by mpirun",
       {},
       {},
       {.supervision = keep_going, .mpi = MpiMode::mpirun},
       "does not work through mpirun"},
      {"--mpi, wrapping", under_srun, {}, {.mpi = MpiMode::pmi}, "--mpi is up to Slurm"},
      {"placing twice", under_rankbind, {}, {.places = true}, "an outer rankbind has placed"},
      {"-n above the host's count", {}, 3, {.hosts = {{"here", 2}}}, "the hosts take 2"},
  };
  for (const DecisionRow& row : rows) {
    EXPECT_THAT([&] { outcome_of(row); }, Rejects(row.outcome)) << row.what;
  }
}

}  // namespace
}  // namespace rankbind
