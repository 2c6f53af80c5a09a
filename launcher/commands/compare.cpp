#include "commands/compare.hpp"

#include "base/json.hpp"
#include "base/messages.hpp"
#include "base/values.hpp"
#include "commands/programs.hpp"
#include "compare/report.hpp"
#include "compare/trials.hpp"
#include "process/membership.hpp"
#include "settings/settings.hpp"

namespace rankbind {
namespace {

using GivenOptions = std::vector<CommandLine::Given>;

bool is_for_comparing(const CommandLine::Given& given) {
  return (given.traits & Option::compares) != 0;
}

GivenOptions read_variant(const std::string& text) {
  RunOptions unused{Placement::from_environment()};
  OwnOptions own;
  CommandLine line("rankbind", "", "");
  declare_run_options(line, unused, own);
  try {
    line.parse(split_as_shell(text));
  } catch (const InputError& error) {
    reject("--variant {}: {}", quote(text), error.what());
  }
  return line.given();
}

/// JSON's strings and lists are TOML's too.
Words as_settings(const GivenOptions& options) {
  std::map<std::string, Words> values;
  Words lines;
  for (const auto& [name, value, traits] : options) {
    const std::string key = name == "--set-env" ? "genv" : name.substr(name.find_first_not_of('-'));
    if (name == undo_option) {
      for (const auto& undone : parse_list(*value)) values[undone] = {"default"};
    } else if (!contains(setting_keys(), key)) {
      lines.push_back(fmt::format("# on the command line: {} {}", name,
                                  printable(shell_quote(value.value_or("")))));
      if (!value) lines.back().resize(lines.back().rfind(' '));
    } else if (value) {
      values[key].push_back(*value);
    } else {
      values[key];
    }
  }
  for (const auto& [key, list] : values) {
    const Json value = list.empty() ? Json(true) : list.size() == 1 ? Json(list[0]) : Json(list);
    lines.push_back(fmt::format("{} = {}", key, to_text(value)));
  }
  return lines;
}

/// The variant's own options take the place of the same ones among `common`.
Variant make_variant(std::string name, GivenOptions common, const GivenOptions& own) {
  std::erase_if(common, [&](const auto& one) {
    const auto replaces = [&](const auto& other) {
      return other.name == one.name ||
             (other.name == undo_option && "--" + *other.value == one.name);
    };
    const bool adds_up = one.name == "--set-env" || one.name == "--genv" || one.name == undo_option;
    return is_for_comparing(one) || (!adds_up && std::ranges::any_of(own, replaces));
  });
  common.insert(common.end(), own.begin(), own.end());
  Variant variant{std::move(name), {}, as_settings(common)};
  for (const auto& given : common) {
    variant.options.push_back(given.name);
    if (given.value) variant.options.push_back(*given.value);
  }
  return variant;
}

}  // namespace

Options compare_options(CompareOptions& options) {
  using enum Option::Trait;
  return {
      {"--compare", "", "run PROGRAM bound and unbound, and compare", [](const auto&) {}, compares},
      {"--variant", "OPTIONS", "also with these options",
       [&](const std::string& text) { options.variants.push_back(text); }, compares | repeatable},
      {"--runs", "N", "of each; default: 7",
       store(options.runs, [](const auto& text) { return parse_at_least(2, text); }), compares},
      {"--metric", "REGEX", "take this number from the output, not the wall time",
       store(options.metric), compares},
      {"--higher-is-better", "", "as for a rate", set_to(options.higher_is_better, true), compares},
      {"--json", "", "print the comparison as JSON", set_to(options.json, true), compares}};
}

bool wants_comparison(const CommandLine& line) {
  const auto first = std::ranges::find_if(line.given(), is_for_comparing);
  if (first != line.given().end() && !line.has("--compare")) {
    reject("{} needs --compare", first->name);
  }
  return line.has("--compare");
}

int compare_command(const CommandLine& line, const CompareOptions& options, Words program) {
  if (program.empty()) reject("no program to run; see 'rankbind --help'");
  if (line.has("--dry-run")) reject("--compare runs the program, and so contradicts --dry-run");
  if (line.has("--tag-output")) reject("--compare shows no output for --tag-output to tag");
  if (options.binds_nothing) {
    reject("with bind-to none, the bound runs would be unbound too; add '--bind-to all'");
  }
  if (options.higher_is_better && options.metric.empty()) {
    reject("--higher-is-better needs --metric");
  }
  if (const auto member = own_membership(current_environment());
      member && member->size.value_or(member->tasks_here()) > 1) {
    reject("--compare starts the job again and again, so it goes in front of {}",
           member->launcher.name);
  }
  if (line.has_dashes()) program.insert(program.begin(), "--");

  // With as many threads as the bound ranks have, or the gain would be that of not oversubscribing.
  GivenOptions unbinding{{"--bind-to", "none"}};
  if (!options.sets_threads) unbinding.push_back({"--threads", "auto"});
  Comparison comparison{
      {make_variant("unbound", line.given(), unbinding), make_variant("bound", line.given(), {})},
      options.metric,
      options.higher_is_better};
  for (const auto& text : options.variants) {
    comparison.variants.push_back(make_variant(text, line.given(), read_variant(text)));
  }

  run_trials(comparison, program, options.runs);
  print(options.json ? comparison_json(comparison) : comparison_text(comparison));
  const auto has_failed = [](const Variant& one) { return !one.failures.empty(); };
  return std::ranges::any_of(comparison.variants, has_failed) ? exit_status::check_failed : 0;
}

}  // namespace rankbind
