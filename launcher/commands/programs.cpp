#include "commands/programs.hpp"

#include <filesystem>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/values.hpp"
#include "commands/shared_options.hpp"
#include "handover/find_launcher.hpp"

namespace rankbind {
namespace {

std::optional<int> values_of_mpirun_option(std::string_view spelling) {
  spelling.remove_prefix(spelling.starts_with("--") ? 2 : 1);
  for (const Dialect dialect : {Dialect::open_mpi, Dialect::intel, Dialect::pals}) {
    if (const auto count = values_of_option(dialect, spelling)) return count;
  }
  return std::nullopt;
}

/// Whether the options at the start of `words` include -n. They may be a program's arguments, so
/// nothing is refused yet.
bool starts_with_count(const CommandLine& line, std::span<const std::string> words) {
  for (std::size_t at = 0; at < words.size() && is_option(words[at]) && words[at] != "--";) {
    const std::string& word = words[at++];
    const std::string spelling = word.substr(0, word.find('='));
    const Option* option = line.find(spelling);
    if (option == line.find("-n") || (word.starts_with("-n") && parse_integer(word.substr(2)))) {
      return true;
    }
    if (spelling != word) continue;
    const int values = option != nullptr ? (option->value.empty() ? 0 : 1)
                                         : values_of_mpirun_option(word).value_or(0);
    const bool is_pair = option != nullptr && (option->traits & Option::takes_pair) != 0 &&
                         at < words.size() && words[at].find('=') == std::string::npos;
    at += values + (is_pair ? 1 : 0);
  }
  return false;
}

/// Removes each later program's options and words from the end of `words`, and returns them.
std::vector<Words> split_off_later_programs(const CommandLine& line, Words& words) {
  std::vector<Words> programs(1);
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == ":" && starts_with_count(line, {word + 1, words.end()})) {
      programs.emplace_back();
    } else {
      programs.back().push_back(std::move(*word));
    }
  }
  words = std::move(programs.front());
  programs.erase(programs.begin());
  return programs;
}

Program make_program(Words command, const OwnOptions& own) {
  if (command.empty()) reject("no program to run; see 'rankbind --help'");
  Program program{std::move(command)};
  if (own.directory.empty()) return program;
  const auto directory = std::filesystem::absolute(own.directory);
  program.directory = directory.lexically_normal();
  if (program.directory.size() > 1 && program.directory.ends_with('/')) {
    program.directory.pop_back();
  }
  // As under mpirun, a relative path starts from there.
  std::string& name = program.command[0];
  if (name.find('/') != std::string::npos) name = directory / name;
  return program;
}

/// Adds the line's options to those that a hand-over gives the rankbind that wraps each rank.
void pass_on(const CommandLine& line, Program& program, ForRanks& common, bool is_one_of_several) {
  for (const auto& [name, value, traits] : line.given()) {
    const bool is_own = is_one_of_several && (traits & Option::per_program) != 0;
    if (name == "--set-env" && value->find('=') == std::string::npos) {
      append_unique(common.variables, *value);
    }
    if (!is_own && (traits & Option::not_for_ranks) != 0) continue;
    Words& words = is_own ? program.options : common.options;
    words.push_back(name);
    if (value) words.push_back(name == "--wdir" ? program.directory : *value);
  }
}

void add_program(const CommandLine& line, const Request& counts, OwnOptions own, Words command,
                 RunOptions& options) {
  Program& program = options.program.programs.emplace_back(make_program(std::move(command), own));
  if (!counts.ranks) {
    reject("each of several programs needs its -n; to give {} a ':', put '--' before it",
           quote(program.command[0]));
  }
  pass_on(line, program, options.for_ranks, true);
  options.placement.request.programs.push_back(
      {*counts.ranks, counts.gpus_per_rank, std::move(own.variables)});
}

/// Reads the options and the program after a colon.
void read_later_program(const CommandLine& whole, const Words& words, RunOptions& options) {
  Placement counts;
  OwnOptions own;
  Options declared = placement_options(counts);
  std::erase_if(declared, [](auto& option) { return (option.traits & Option::per_program) == 0; });
  CommandLine line("rankbind", "... : -n N [options] PROGRAM [ARGUMENT...]", "Add a program.");
  line.add("Its own options", std::move(declared));
  line.add("Its own options", own_options(own, options.placement.request.environment));
  line.explain_unknown = [&](const std::string& name) {
    if (whole.find(name) != nullptr) {
      reject("{} applies to all the programs, and goes before the first", name);
    }
    refuse_mpirun_option(whole, name);
  };
  Words command;
  try {
    command = line.parse_before_program(words);
    if (command.empty()) reject("no program follows");
  } catch (const InputError& error) {
    reject("after ':': {} (if the ':' is an argument, put '--' before the program)", error.what());
  }
  add_program(line, counts.request, std::move(own), std::move(command), options);
}

}  // namespace

Options own_options(OwnOptions& own, const Environment& inherited) {
  using enum Option::Trait;
  return {{"-x,--set-env", "VAR=VALUE", "set a variable in the program's ranks",
           [&](const auto& setting) { set_variable(own.variables, inherited, setting); },
           repeatable | per_program},
          {"--wdir",
           "DIR",
           "start the program's ranks in DIR",
           store(own.directory),
           per_program,
           {"-wdir"}}};
}

void set_variable(Environment& variables, const Environment& inherited,
                  const std::string& setting) {
  const auto equals = setting.find('=');
  const std::string name = setting.substr(0, equals);
  const bool is_set = variables.contains(name) || inherited.contains(name);
  if (name.empty() || (equals == std::string::npos && !is_set)) {
    reject("{} is neither VAR=value nor a variable that is set", quote(setting));
  }
  if (equals != std::string::npos) variables[name] = setting.substr(equals + 1);
}

void refuse_mpirun_option(const CommandLine& line, const std::string& name) {
  if (!values_of_mpirun_option(name)) return;
  const bool is_ours_too = line.find("-" + name) != nullptr;
  reject(
      "{0} is mpirun's option{1}; to use it, put rankbind in front of that launcher's own line: "
      "'rankbind [options] mpirun {0} ... PROGRAM'",
      name, is_ours_too ? fmt::format(" (ours is -{})", name) : "");
}

void read_programs(const CommandLine& line, OwnOptions first, Words words, RunOptions& options) {
  Request& request = options.placement.request;
  const bool keeps_colons =
      line.has_dashes() || !contains(words, ":") || find_launcher(words, request.environment);
  const auto later = keeps_colons ? std::vector<Words>() : split_off_later_programs(line, words);
  if (later.empty()) {
    Program& only = options.program.programs.emplace_back(make_program(std::move(words), first));
    pass_on(line, only, options.for_ranks, false);
    for (auto& [name, value] : first.variables) request.environment[name] = std::move(value);
    return;
  }
  add_program(line, request, std::move(first), std::move(words), options);
  for (const Words& program : later) read_later_program(line, program, options);

  long long total = 0;
  for (const ProgramRanks& program : request.programs) total += program.ranks;
  if (total > std::numeric_limits<int>::max()) reject("{} ranks are too many", total);
  request.ranks = static_cast<int>(total);
  request.gpus_per_rank = 1;
}

}  // namespace rankbind
