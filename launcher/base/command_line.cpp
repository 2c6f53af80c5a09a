#include "base/command_line.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace rankbind {

struct CommandLine::Parser {
  CLI::App app;
  std::string command;
  std::string heading;
  std::string section = "Options";

  CLI::Option* add(const std::string& names, const std::string& value, const std::string& help,
                   const Reader& read) {
    const auto read_each = [read, name = names.substr(names.rfind(',') + 1)](const auto& values) {
      try {
        for (const auto& text : values) read(text);
      } catch (const InputError& error) {
        reject("{}: {}", name, error.what());
      }
      return true;
    };
    return app.add_option(names, CLI::callback_t(read_each), help)
        ->option_text(value)
        ->group(section);
  }

  /// CLI11 would take a misspelt option for the program's name, so options are looked up here.
  [[nodiscard]] const CLI::Option& find(const std::string& word) const {
    const bool is_long = word.starts_with("--");
    const std::string name = word.substr(0, is_long ? word.find('=') : 2);
    const CLI::Option* option = app.get_option_no_throw(name);
    // "-n4" is an option and its value, but "-gpus" is a mistake.
    const bool mistaken =
        !is_long && word.size() > 2 && option != nullptr &&
        (option->get_expected_min() == 0 || app.get_option_no_throw("-" + word) != nullptr);
    if (option != nullptr && !mistaken) return *option;

    Words known;
    for (const CLI::Option* other : app.get_options()) {
      if (other->get_group().empty()) continue;
      for (const auto& long_name : other->get_lnames()) known.push_back("--" + long_name);
    }
    const std::string shown = is_long ? name : word;
    const auto hint = suggestion(shown, known);
    reject("unknown option {}{}", quote(shown),
           hint.empty() ? fmt::format("; see '{} --help'", command) : hint);
  }

  [[nodiscard]] std::string help() const {
    std::string text = heading;
    std::string title;
    auto options = app.get_options();
    std::rotate(options.begin(), options.begin() + 1, options.end());  // --help goes last.
    for (const CLI::Option* option : options) {
      if (option->get_group().empty()) continue;
      if (option != app.get_help_ptr() && option->get_group() != title) {
        text += fmt::format("\n{}:\n", title = option->get_group());
      }
      Words names;
      for (const auto& name : option->get_snames()) names.push_back("-" + name);
      for (const auto& name : option->get_lnames()) names.push_back("--" + name);
      text += fmt::format("  {:<24} {}\n", join(names, ", ") + " " + option->get_option_text(),
                          option->get_description());
    }
    return text;
  }
};

CommandLine::CommandLine(const std::string& command, const std::string& usage,
                         const std::string& summary)
    : parser_(std::make_unique<Parser>()) {
  parser_->command = command;
  parser_->heading = fmt::format("Usage: {} {}\n\n{}\n", command, usage, summary);
  parser_->app.set_help_flag("-h,--help", "print this help");
}

CommandLine::~CommandLine() = default;

void CommandLine::section(std::string title) { parser_->section = std::move(title); }

void CommandLine::flag(const std::string& names, const std::string& help, bool& target,
                       bool value) {
  parser_->app
      .add_flag_callback(
          names, [&target, value] { target = value; }, help)
      ->group(parser_->section);
}

void CommandLine::option(const std::string& names, const std::string& value,
                         const std::string& help, const Reader& read) {
  parser_->add(names, value, help, read);
}

void CommandLine::repeatable_option(const std::string& names, const std::string& value,
                                    const std::string& help, const Reader& read) {
  parser_->add(names, value, help, read)->take_all();
}

Words CommandLine::parse(std::span<const std::string> words) {
  Words options;
  auto next = words.begin();
  while (next != words.end() && next->size() > 1 && next->starts_with('-')) {
    std::string word = *next++;
    if (word == "--") break;
    if (word == "-np" || word.starts_with("-np=")) word.erase(2, 1);
    const CLI::Option& option = parser_->find(word);
    const auto& long_names = option.get_lnames();
    const auto name = long_names.empty() ? word.substr(0, 2) : "--" + long_names.front();
    if (&option == parser_->app.get_help_ptr()) throw HelpRequest{parser_->help()};

    const auto end = word.starts_with("--") ? std::min(word.find('='), word.size()) : 2;
    options.push_back(word.substr(0, end));
    if (option.get_expected_min() == 0) {
      if (end < word.size()) reject("{} takes no value", name);
      given_.push_back({name, std::nullopt, option.get_group()});
      continue;
    }
    if (end == word.size() && next == words.end()) {
      reject("{} needs a value: {} {}", word, word, option.get_option_text());
    }
    options.push_back(end == word.size() ? *next++ : word.substr(word[end] == '=' ? end + 1 : end));
    if (options.back().empty()) reject("{} has an empty value", name);
    if (option.get_multi_option_policy() != CLI::MultiOptionPolicy::TakeAll &&
        std::ranges::count(given_, name, &Given::name) > 0) {
      reject("{} is given twice", name);
    }
    given_.push_back({name, options.back(), option.get_group()});
  }
  try {
    parser_->app.parse(Words(options.rbegin(), options.rend()));
  } catch (const CLI::ParseError& error) {
    throw InputError(error.what());
  }
  return {next, words.end()};
}

void CommandLine::parse_options(std::span<const std::string> words) {
  if (const Words rest = parse(words); !rest.empty()) {
    reject("unexpected argument {}; see '{} --help'", quote(rest.front()), parser_->command);
  }
}

}  // namespace rankbind
