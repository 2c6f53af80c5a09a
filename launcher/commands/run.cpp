#include "run/run.hpp"

#include "base/choices.hpp"
#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "base/values.hpp"
#include "commands/commands.hpp"

namespace rankbind {
namespace {

constexpr const char* run_summary =
    "Start ranks, each bound to its GPU's nearest cores, memory and NICs.\n"
    "As a rank of mpirun, srun or torchrun, bind that rank and become PROGRAM.\n"
    "\n"
    "Other commands, each with its own --help:\n"
    "  rankbind plan            show where ranks would go, and why\n"
    "  rankbind check           compare actual bindings with expected ones\n"
    "  rankbind topo            show the GPUs with their cores, memory and NICs\n"
    "  rankbind gpus            show the GPUs' load and health, and who holds them\n"
    "  rankbind queue           run many independent jobs over the GPUs\n"
    "  rankbind --version";

void set_variable(Environment& environment, const std::string& setting) {
  const auto equals = setting.find('=');
  const std::string name = setting.substr(0, equals);
  if (name.empty() || (equals == std::string::npos && !environment.contains(name))) {
    reject("{} is neither VAR=value nor a variable that is set", quote(setting));
  }
  if (equals != std::string::npos) environment[name] = setting.substr(equals + 1);
}

void add_supervision_options(CommandLine& line, Supervision& supervision) {
  line.section("Supervision");
  line.flag("--tag-output", "start each line with its rank", supervision.output.tag);
  line.option("--output-dir", "DIR", "also keep each rank's output in DIR/rank-N.log",
              [&](const auto& path) { supervision.output.directory = path; });
  line.flag("--keep-going", "let the other ranks finish when one fails", supervision.keep_going);
  line.option("--timeout", "TIME", "end the job after this long (30, 10m, 2h)",
              [&](const auto& text) { supervision.timeout = parse_time_limit(text); });
  line.option("--grace", "TIME", "from SIGTERM to SIGKILL; default: 5 s",
              [&](const auto& text) { supervision.grace = parse_duration(text); });
}

void add_wire_up_options(CommandLine& line, RunOptions& options) {
  line.section("MPI, torch and other hosts");
  line.option("--mpi", "MODE", "auto|pmix|pmi|mpirun|none: how ranks find each other",
              [&](const auto& word) { options.mpi = parse_choice<MpiMode>(word); });
  line.flag("--torch", "set torch.distributed's variables, and show all GPUs", options.torch);
  line.repeatable_option("-H,--hosts", "LIST", "HOST[:RANKS],...: start ranks there through mpirun",
                         [&](const auto& list) { add_hosts(options.hosts, list); });
  line.option("--hostfile", "FILE", "the same from a file: HOST, HOST:N or HOST slots=N",
              [&](const auto& path) { add_hostfile(options.hosts, path); });
  line.flag("--dry-run", "print the mpirun or srun command, or else the plan", options.dry_run);
  line.section("");
  line.option("--wired-by", "MODE", "set by a hand-over: the one protocol that its engine serves",
              [&](const auto& word) { options.wired_by = parse_choice<MpiMode>(word); });
}

void add_run_options(CommandLine& line, RunOptions& options) {
  options.placement.add_options(line);
  add_wire_up_options(line, options);
  add_supervision_options(line, options.supervision);
  line.section("Other");
  line.repeatable_option(
      "-x,--set-env", "VAR=VALUE", "set a variable in every rank",
      [&](const auto& setting) { set_variable(options.placement.request.environment, setting); });
  line.flag("--reserve", "wait until the ranks can lease GPUs of their own", options.reserve);
  line.flag("--slurm", "insist on being a task of srun", options.slurm);
  add_local_size_option(line, options.local_size);
  line.flag("-v,--verbose", "print each rank's binding", options.verbose);
}

/// The options that a hand-over passes on to the rankbind that wraps each rank.
Words options_for_ranks(const CommandLine& line, const Placement& placement) {
  const Words ours{"-n",        "--hosts",      "--hostfile", "--mpi",
                   "--dry-run", "--keep-going", "--topology"};
  Words words;
  for (const auto& [name, value, section] : line.given()) {
    if (contains(ours, name)) continue;
    words.push_back(name);
    if (!value) continue;
    const bool bare_variable = name == "--set-env" && value->find('=') == std::string::npos;
    words.push_back(bare_variable ? *value + "=" + placement.request.environment.at(*value)
                                  : *value);
  }
  if (!placement.topology_file.empty()) {
    words.insert(words.end(), {"--topology", std::filesystem::absolute(placement.topology_file)});
  }
  return words;
}

}  // namespace

int run_command(std::span<const std::string> words) {
  RunOptions options;
  CommandLine line("rankbind", "[run] [options] [--] PROGRAM [ARGUMENT...]", run_summary);
  // Declaring the options would be a twentieth of the time that `srun rankbind PROGRAM` takes.
  if (!words.empty() && words.front().starts_with('-')) add_run_options(line, options);
  options.command = line.parse(words);
  if (options.command.empty()) reject("no program to run; see 'rankbind --help'");
  options.places = Placement::any_given(line);
  options.for_ranks = options_for_ranks(line, options.placement);
  return run(std::move(options));
}

}  // namespace rankbind
