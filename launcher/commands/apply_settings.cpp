#include "commands/apply_settings.hpp"

#include "base/choices.hpp"
#include "base/counts.hpp"
#include "model/request_options.hpp"

namespace rankbind {
namespace {

std::string before_equals(const std::string& text) { return text.substr(0, text.find('=')); }

void add_passed_on(Settings& settings, const std::string& entry) {
  const std::string key = before_equals(entry);
  Setting setting{{}, "the launching host"};
  if (settings.all().contains(key)) setting = settings.all().at(key);
  setting.values.push_back(entry.substr(entry.find('=') + 1));
  settings.add(key, std::move(setting));
}

}  // namespace

void add_settings_options(CommandLine& line) {
  const auto check_keys = [](const std::string& list) {
    for (const auto& key : parse_list(list)) find_choice(key, setting_keys());
  };
  const auto nothing = [](const std::string& /*value*/) {};
  using enum Option::Trait;
  line.add("", {{"--setting", "KEY=VALUE", "a setting of the launching host", nothing,
                 repeatable | not_for_ranks}});
  line.add("Settings", {{std::string(undo_option), "KEY", "ignore what settings files say of KEY",
                         check_keys, repeatable | not_for_ranks},
                        {"--no-config", "", "read no settings file", nothing, not_for_ranks}});
}

Settings settings_for(const CommandLine& line, const Environment& environment) {
  Settings settings = line.has("--no-config") ? Settings() : Settings::from_files(environment);
  for (const auto& [name, value, traits] : line.given()) {
    if (name == "--setting") add_passed_on(settings, *value);
  }
  if (settings.topology_file(environment).empty()) settings.overrule("topology");
  for (const auto& [name, value, traits] : line.given()) {
    if (name == undo_option) {
      for (const auto& key : parse_list(*value)) settings.overrule(key, "default");
    } else if (name == "--genv" || name == "--set-env") {
      settings.overrule_variable(before_equals(*value));
    } else if (name.starts_with("--")) {
      settings.overrule(name.substr(2), value.value_or("true"));
    }
  }
  for (const RequestOption& option : request_options()) {
    if (line.has("--plan") && (option.traits & RequestOption::chooses) != 0) {
      settings.overrule(std::string(option.name), "default");
    }
  }
  return settings;
}

void apply_settings(const Settings& settings, const CommandLine& line, Placement& placement) {
  for (const auto& [key, setting] : settings.all()) {
    const Option* option = line.find("--" + key);
    if (option == nullptr) continue;
    settings.apply(key, option->value.empty(), option->read);
    placement.settings_in_force.push_back(settings.describe(key));
  }
  // They bear on a plan, and a queue's jobs get them too.
  if (line.find("--genv") == nullptr && settings.all().contains("genv")) {
    placement.request.environment.merge(settings.variables());
    placement.settings_in_force.push_back(settings.describe("genv"));
  }
  placement.request.gpus_are_default = settings.all().contains("gpus");
  placement.request.cpus_are_default = settings.all().contains("cpus");
  placement.states_gpus_per_rank = line.has("--gpus-per-rank");
  placement.states_mapping = line.has("--map");
  if (!line.has("--plan")) return;
  for (const RequestOption& option : request_options()) {
    const auto name = fmt::format("--{}", option.name);
    if ((option.traits & RequestOption::chooses) != 0 && line.has(name)) {
      reject("--plan says where each rank goes, so {} has no part; edit the plan instead", name);
    }
  }
}

Settings apply_settings(const CommandLine& line, Placement& placement) {
  Settings settings = settings_for(line, placement.request.environment);
  apply_settings(settings, line, placement);
  return settings;
}

Words settings_for_ranks(const Settings& settings, const CommandLine& line) {
  if (!settings.found_a_file() && !line.has("--no-config") && !line.has(undo_option)) return {};
  Words words{"--no-config"};
  for (const auto& [key, setting] : settings.all()) {
    const Option* option = line.find("--" + key);
    if (option == nullptr || (option->traits & Option::not_for_ranks) != 0) continue;
    for (const auto& value : setting.values) {
      words.push_back(fmt::format("--setting={}={}", key, value));
    }
  }
  return words;
}

}  // namespace rankbind
