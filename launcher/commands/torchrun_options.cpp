#include "commands/torchrun_options.hpp"

#include <array>

#include "base/environment.hpp"
#include "base/values.hpp"
#include "handover/find_launcher.hpp"
#include "process/membership.hpp"

namespace rankbind {
namespace {

constexpr const char* use_torchrun = "put rankbind in front of it: 'rankbind torchrun ...'";

[[noreturn]] void refuse_elastic() {
  reject(
      "it is for an elastic job, which needs torchrun itself; {}. A job of fixed size meets at "
      "--master-addr and --master-port",
      use_torchrun);
}

int parse_nodes(std::string_view text) {
  const auto range = split(text, ':');
  if (range.size() != 2) return parse_count(text);
  if (parse_count(range[0]) != parse_count(range[1])) refuse_elastic();
  return parse_count(range[0]);
}

std::string parse_per_node(std::string_view text) {
  std::string word = lower_case(trim(text));
  if (word == "xpu") return "gpu";
  if (parse_integer(word).value_or(0) < 1 && !contains(Words{"auto", "gpu", "cpu"}, word)) {
    reject("{} is not a whole number of at least 1, 'auto', 'gpu' or 'cpu'", quote(text));
  }
  return word;
}

int parse_port(std::string_view text) {
  const auto port = parse_integer<std::uint16_t>(text);
  if (port.value_or(0) == 0) reject("{} is not a port from 1 to 65535", quote(text));
  return *port;
}

std::string with_underscores(std::string_view name) {
  std::string spelling(name);
  std::ranges::replace(spelling, '-', '_');
  return spelling;
}

/// torchrun takes each name with underscores too.
Option as_torchruns(Option option) {
  const std::string name = long_name(option);
  const std::string other = "--" + with_underscores(name.substr(2));
  if (other != name) option.aliases = {other};
  option.traits |= Option::not_for_ranks;
  return option;
}

std::string pet_variable(const Option& option) {
  std::string name = "PET_" + with_underscores(long_name(option).substr(2));
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return name;
}

/// They are meant for one launcher on each node, and its ranks inherit them.
bool pet_variables_count(const RunOptions& options) {
  const Environment& environment = options.placement.request.environment;
  const auto first = environment.lower_bound("PET_");
  if (first == environment.end() || !first->first.starts_with("PET_")) return false;
  const auto member = own_membership(environment, options.slurm);
  if (member && (member->started_by(LauncherKind::torchrun) ||
                 member->started_by(LauncherKind::rankbind) || member->tasks_here() > 1)) {
    return false;
  }
  return !find_launcher(options.program.programs[0].command, environment);
}

}  // namespace

Options torchrun_options(RunOptions& options) {
  TorchrunOptions& torchrun = options.torchrun;
  Options all{
      {"--nproc-per-node", "N", "ranks on each node, or auto|gpu|cpu",
       store(torchrun.nproc_per_node, parse_per_node)},
      {"--nnodes", "N", "one rankbind on each of N nodes makes the job",
       store(torchrun.nnodes, parse_nodes)},
      {"--node-rank", "R", "which of those nodes this is; default: 0",
       store(torchrun.node_rank, parse_count_or_zero)},
      {"--master-addr", "HOST", "where rank 0 is", store(torchrun.master_addr)},
      {"--master-port", "PORT", "where it listens", store(torchrun.master_port, parse_port)},
      {"--standalone", "", "this node alone, on a free port", set_to(torchrun.standalone, true)},
      {"-m,--module", "", "PROGRAM is a Python module", set_to(torchrun.module, true)},
      {"--no-python", "", "never put Python before PROGRAM", set_to(torchrun.no_python, true)}};
  for (Option& option : all) {
    option.read = [&options, read = option.read](const std::string& value) {
      options.program.torch = true;
      read(value);
    };
    option = as_torchruns(std::move(option));
  }
  return all;
}

Options refused_torchrun_options() {
  Options all;
  // Each elastic one may have the value that a job of fixed size has.
  for (const auto& [name, fixed] : {std::pair("--max-restarts", "0"),
                                    {"--rdzv-backend", "static"},
                                    {"--rdzv-endpoint", ""},
                                    {"--rdzv-id", "none"},
                                    {"--rdzv-conf", ""},
                                    {"--monitor-interval", ""}}) {
    all.push_back(as_torchruns({name, "VALUE", "", [fixed = fixed](const std::string& value) {
                                  if (value != fixed) refuse_elastic();
                                }}));
  }
  const auto refuse = [](const std::string& /*value*/) {
    reject("only torchrun itself has it; {}", use_torchrun);
  };
  for (const char* name : {"--role", "--log-dir", "--redirects", "--tee", "--local-ranks-filter",
                           "--local-addr", "--numa-binding", "--start-method"}) {
    all.push_back(as_torchruns({name, "VALUE", "", refuse}));
  }
  for (const char* name : {"--run-path", "--virtual-local-rank"}) {
    all.push_back(as_torchruns({name, "", "", refuse}));
  }
  return all;
}

void read_pet_variables(const CommandLine& line, RunOptions& options) {
  if (!pet_variables_count(options)) return;
  const Environment& environment = options.placement.request.environment;
  const bool has_count =
      line.has("-n") || line.has("--ppn") || !options.placement.request.programs.empty();
  for (const Options& group : {torchrun_options(options), refused_torchrun_options()}) {
    for (const Option& option : group) {
      const std::string name = long_name(option);
      const std::string value = value_of(environment, pet_variable(option));
      if (value.empty() || (option.value.empty() && value == "0") || line.has(name) ||
          (has_count && name == "--nproc-per-node")) {
        continue;
      }
      try {
        option.read(value);
      } catch (const InputError& error) {
        reject("{} (torchrun's {}): {}", pet_variable(option), name, error.what());
      }
    }
  }
  options.for_ranks.add({"--no-pet"});
}

}  // namespace rankbind
