#include "run/run.hpp"

#include "commands/commands.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

namespace rankbind {
namespace {

constexpr const char* summary =
    "Start ranks, each bound to its GPU's nearest cores, memory and NICs.\n"
    "As a rank of mpirun, srun or torchrun, bind that rank and become PROGRAM.\n"
    "\n"
    "Other commands, each with its own --help:\n"
    "  rankbind plan            show where ranks would go, and why\n"
    "  rankbind check           compare actual bindings with expected ones\n"
    "  rankbind topo            show the GPUs with their cores, memory and NICs\n"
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
              [&](const auto& text) {
                supervision.timeout = parse_duration(text);
                if (supervision.timeout->count() == 0) reject("the time must be above 0");
              });
  line.option("--grace", "TIME", "from SIGTERM to SIGKILL; default: 5 s",
              [&](const auto& text) { supervision.grace = parse_duration(text); });
}

}  // namespace

int run_command(std::span<const std::string> words) {
  RunOptions options;
  CommandLine line("rankbind", "[run] [options] [--] PROGRAM [ARGUMENT...]", summary);
  options.placement.add_options(line);
  add_supervision_options(line, options.supervision);
  line.section("Other");
  line.repeatable_option(
      "-x,--set-env", "VAR=VALUE", "set a variable in every rank",
      [&](const auto& setting) { set_variable(options.placement.request.environment, setting); });
  line.flag("--slurm", "insist on being a task of srun", options.slurm);
  line.option("--local-size", "N", "ranks on this node, if the outer launcher does not say",
              [&](const auto& text) { options.local_size = parse_count(text); });
  line.flag("-v,--verbose", "print each rank's binding", options.verbose);

  options.command = line.parse(words);
  if (options.command.empty()) reject("no program to run; see 'rankbind --help'");
  return run(std::move(options));
}

}  // namespace rankbind
