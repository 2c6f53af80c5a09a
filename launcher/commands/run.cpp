#include "run/run.hpp"

#include "base/choices.hpp"
#include "base/values.hpp"
#include "commands/commands.hpp"
#include "commands/shared_options.hpp"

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

Options wire_up_options(RunOptions& options) {
  return {{"--mpi", "MODE", "auto|pmix|pmi|mpirun|none: how ranks find each other",
           store(options.mpi, parse_choice<MpiMode>), not_for_ranks},
          {"--torch", "", "set torch.distributed's variables, and show all GPUs",
           set_to(options.program.torch, true)},
          {"-H,--hosts", "LIST", "HOST[:RANKS],...: start ranks there through mpirun",
           [&](const auto& list) { add_hosts(options.hosts, list); }, repeatable | not_for_ranks},
          {"--hostfile", "FILE", "the same from a file: HOST, HOST:N or HOST slots=N",
           [&](const auto& path) { add_hostfile(options.hosts, path); }, not_for_ranks},
          {"--dry-run", "", "print the mpirun or srun command, or else the plan",
           set_to(options.program.dry_run, true), not_for_ranks}};
}

Options other_options(RunOptions& options) {
  Environment& environment = options.placement.request.environment;
  return {{"-x,--set-env", "VAR=VALUE", "set a variable in every rank",
           [&](const auto& setting) { set_variable(environment, setting); }, repeatable},
          {"--reserve", "", "wait until the ranks can lease GPUs of their own",
           set_to(options.reserve, true)},
          {"--slurm", "", "insist on being a task of srun", set_to(options.slurm, true)},
          local_size_option(options.local_size),
          {"-v,--verbose", "", "print each rank's binding", set_to(options.program.verbose, true)}};
}

/// The options that a hand-over passes on to the rankbind that wraps each rank.
Words options_for_ranks(const CommandLine& line, const Placement& placement) {
  Words words;
  for (const auto& [name, value, traits] : line.given()) {
    if ((traits & not_for_ranks) != 0) continue;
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
  RunOptions options{Placement::from_environment()};
  CommandLine line("rankbind", "[run] [options] [--] PROGRAM [ARGUMENT...]", run_summary);
  line.add("Placement", placement_options(options.placement));
  line.add("MPI, torch and other hosts", wire_up_options(options));
  line.add("",
           {{"--wired-by", "MODE", "set by a hand-over: the one protocol that its launcher serves",
             store(options.wired_by, parse_choice<MpiMode>)}});
  line.add("Supervision", supervision_options(options.supervision));
  line.add("Other", other_options(options));
  options.program.command = line.parse_before_program(words);
  if (options.program.command.empty()) reject("no program to run; see 'rankbind --help'");
  options.places = line.has(places);
  options.for_ranks = options_for_ranks(line, options.placement);
  return run(std::move(options));
}

}  // namespace rankbind
