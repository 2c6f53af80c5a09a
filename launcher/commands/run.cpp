#include "run/run.hpp"

#include "base/choices.hpp"
#include "base/lists.hpp"
#include "base/values.hpp"
#include "commands/apply_settings.hpp"
#include "commands/commands.hpp"
#include "commands/compare.hpp"
#include "commands/programs.hpp"
#include "commands/shared_options.hpp"
#include "commands/torchrun_options.hpp"
#include "model/slurm.hpp"
#include "process/membership.hpp"

namespace rankbind {
namespace {

constexpr const char* run_summary =
    "Start ranks, each bound to its GPU's nearest cores, memory and NICs.\n"
    "As a rank of mpirun, srun or torchrun, bind that rank and become PROGRAM.\n"
    "In front of their own line, run it with each rank bound: rankbind mpirun -np 8 PROGRAM\n"
    "Several programs make one job: rankbind -n 1 PROGRAM : -n 2 PROGRAM\n"
    "\n"
    "Other commands, each with its own --help:\n"
    "  rankbind plan            show where ranks would go, and why\n"
    "  rankbind check           compare actual bindings with expected ones\n"
    "  rankbind doctor          find this node's settings that waste a good binding\n"
    "  rankbind bench           measure what near and far cost on this node\n"
    "  rankbind status          say what each rank of a running job is doing\n"
    "  rankbind topo            show the GPUs with their cores, memory and NICs\n"
    "  rankbind gpus            show the GPUs' load and health, and who holds them\n"
    "  rankbind queue           run many independent jobs over the GPUs\n"
    "  rankbind --version";

using enum Option::Trait;

Options supervision_options(Supervision& supervision) {
  return {
      {"--tag-output", "", "start each line with its rank", set_to(supervision.output.tag, true)},
      {"--output-dir", "DIR", "also keep each rank's output in DIR/rank-N.log",
       store(supervision.output.directory)},
      {"--keep-going", "", "let the other ranks finish when one fails",
       set_to(supervision.keep_going, true), not_for_ranks},
      {"--timeout", "TIME", "end the job after this long (30, 10m, 2h)",
       store(supervision.timeout, parse_time_limit)},
      grace_option(supervision.grace)};
}

Options tool_options(RunOptions& options) {
  Prefix& prefix = options.program.prefix;
  return {
      {"--prefix", "COMMAND", "run this before each rank; takes {rank}, {local_rank}, {host}",
       store(prefix.words, split_as_shell)},
      {"--prefix-ranks", "LIST", "only before these ranks",
       store(prefix.ranks, [](const auto& list) { return IdSet::parse(join(parse_list(list))); })},
      {"--mps", "", "run NVIDIA's MPS for ranks that share a GPU", set_to(options.mps, true),
       not_for_ranks}};
}

Options wire_up_options(RunOptions& options) {
  return {{"--mpi", "MODE", "auto|pmix|pmi|mpirun|none: how ranks find each other",
           store(options.mpi, parse_choice<MpiMode>), not_for_ranks},
          {"--oversubscribe",
           "",
           "let -n exceed the hosts' counts",
           set_to(options.oversubscribe, true),
           not_for_ranks,
           {"-oversubscribe"}},
          {"--allow-run-as-root",
           "",
           "pass this to the Open MPI line that follows",
           set_to(options.allow_root, true),
           not_for_ranks,
           {"-allow-run-as-root"}},
          {"--dry-run", "", "print the launcher's command, or else the plan",
           set_to(options.program.dry_run, true), not_for_ranks}};
}

Options rrun_options(RrunOptions& rrun) {
  const auto absolute = [](const std::string& path) { return std::filesystem::absolute(path); };
  return {{"-d", "DIR", "also let ranks meet through files, in a new subdirectory",
           store(rrun.directory, absolute), not_for_ranks},
          {"--file-backend", "", "let them meet only through files", set_to(rrun.only_files, true)},
          {"--no-cleanup", "", "keep that subdirectory", set_to(rrun.keep_files, true)},
          {"--no-rrun", "", "set no RRUN_ variable", set_to(rrun.enabled, false)}};
}

/// A hand-over gives these to the rankbind that wraps each rank.
Options internal_options(RunOptions& options) {
  const auto append_to = [](Words& list) {
    return [&list](const std::string& directory) { list.push_back(directory); };
  };
  return {{"--wired-by", "MODE", "the one protocol that the launcher serves",
           store(options.wired_by, parse_choice<MpiMode>)},
          {"--fallback-mask", "VAR=VALUE", "the GPU mask, if the scheduler set none on this host",
           store(options.fallback_mask), not_for_ranks},
          {"--ranks-on-nodes", "LIST", "how many ranks each node has, as in 4(x2),1",
           store(options.program.ranks_on_nodes,
                 [](const auto& list) { return slurm::expand_counts("the list", list); })},
          {"--no-pet", "", "the PET_ variables have been acted on", [](const auto&) {}},
          {"--by-rank", "", "run the one of several programs that has this rank",
           set_to(options.by_rank, true), not_for_ranks},
          {"--look-first", "DIR", "look for the program there, before PATH",
           append_to(options.program.look_first), repeatable | not_for_ranks},
          {"--look-last", "DIR", "the same, after PATH", append_to(options.program.look_last),
           repeatable | not_for_ranks},
          {"--job-key", "NAME", "the name of the subdirectory for -d", store(options.rrun.job_key),
           not_for_ranks}};
}

Options other_options(RunOptions& options) {
  Environment& environment = options.placement.request.environment;
  return {
      {"--genv",
       "VAR=VALUE",
       "set a variable for all programs (also -genv VAR VALUE)",
       [&](const auto& setting) { set_variable(environment, environment, setting); },
       repeatable | takes_pair,
       {"-genv"}},
      {"--reserve", "", "wait until the ranks can lease GPUs of their own",
       set_to(options.reserve, true)},
      {"--slurm", "", "insist on being a task of srun", set_to(options.slurm, true), not_for_ranks},
      local_size_option(options.local_size),
      {"-v,--verbose", "", "print each rank's binding", set_to(options.program.verbose, true)}};
}

/// A rank that an outer rankbind placed has had its settings.
bool keeps_outer_share(const CommandLine& line, const RunOptions& options) {
  const auto member = own_membership(options.placement.request.environment);
  return member && member->started_by(LauncherKind::rankbind) && !line.has("-n") &&
         !line.has("--ppn") && !line.has("--nproc-per-node") && !line.has("--torch");
}

void apply_run_settings(Settings& settings, const CommandLine& line, RunOptions& options) {
  if (!settings.all().empty() && keeps_outer_share(line, options)) settings = {};
  apply_settings(settings, line, options.placement);
  options.for_ranks.add(settings_for_ranks(settings, line));
  // Some modes refuse these, and a setting must not choose the mode.
  const auto& set = settings.all();
  LaunchDefaults& later = options.if_launching;
  if (set.contains("mpi")) later.mpi = std::exchange(options.mpi, MpiMode::automatic);
  if (set.contains("mps")) later.mps = std::exchange(options.mps, false);
  if (set.contains("keep-going")) {
    later.keep_going = std::exchange(options.supervision.keep_going, false);
  }
  if (line.has("--prefix-ranks") && options.program.prefix.words.empty()) {
    reject("--prefix-ranks needs --prefix");
  }
}

}  // namespace

void declare_run_options(CommandLine& line, RunOptions& options, OwnOptions& own) {
  line.add("Placement", placement_options(options.placement));
  line.add("MPI and other hosts", wire_up_options(options));
  line.add("MPI and other hosts", host_options(options));
  line.add("In place of torchrun", {{"--torch", "", "set torchrun's variables, and show all GPUs",
                                     set_to(options.program.torch, true), not_for_ranks}});
  line.add("In place of torchrun", torchrun_options(options));
  line.add("", refused_torchrun_options());
  line.add("", internal_options(options));
  line.add("Supervision", supervision_options(options.supervision));
  line.add("Tools", tool_options(options));
  line.add("Programs written for rrun", rrun_options(options.rrun));
  add_settings_options(line);
  line.add("Other", own_options(own, options.placement.request.environment));
  line.add("Other", other_options(options));
  line.explain_unknown = [&line](const std::string& name) { refuse_mpirun_option(line, name); };
}

int run_command(std::span<const std::string> words) {
  RunOptions options{Placement::from_environment()};
  OwnOptions own;
  CommandLine line("rankbind", "[run] [options] [--] PROGRAM [ARGUMENT...]", run_summary);
  CompareOptions comparison;
  const auto declare = [&] {
    line.add("What binding gains", compare_options(comparison));
    declare_run_options(line, options, own);
  };
  // Most wrapped ranks have no options, and declaring them takes a measurable part of their start.
  const bool has_options = words.empty() || is_option(words[0]) || contains(words, ":");
  if (has_options) declare();
  Words rest = line.parse_before_program(words);
  Settings settings = settings_for(line, options.placement.request.environment);
  if (!has_options && !settings.all().empty()) declare();
  apply_run_settings(settings, line, options);
  comparison.sets_threads = line.has("--threads") || settings.all().contains("threads");
  comparison.binds_nothing = options.placement.request.bind_to == Resources{false, false, false};
  if (wants_comparison(line)) return compare_command(line, comparison, rest);

  options.places = line.has(places);
  read_programs(line, std::move(own), std::move(rest), options);

  if (options.program.torch && !line.has("--no-pet")) read_pet_variables(line, options);
  return run(std::move(options));
}

}  // namespace rankbind
