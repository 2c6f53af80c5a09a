#include "base/command_line.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "settings/settings.hpp"

namespace rankbind {
namespace {

/// The man page and the completion script read this layout.
class HelpLayout : public CLI::Formatter {
 public:
  std::string make_help(const CLI::App* app, std::string /*name*/,
                        CLI::AppFormatMode /*mode*/) const override {
    std::string text = app->get_description();
    for (const auto& title : app->get_groups()) {
      const auto in_group = [&](const CLI::Option* one) { return one->get_group() == title; };
      if (!title.empty()) text += make_group(title, false, app->get_options(in_group));
    }
    return text;
  }

  std::string make_option(const CLI::Option* option, bool /*is_positional*/) const override {
    const auto names = option->get_name(false, true);
    const auto each = split(names, ',');
    return fmt::format("  {:<24} {}\n",
                       join({each.begin(), each.end()}, ", ") + " " + option->get_option_text(),
                       option->get_description());
  }
};

void add_validators(CLI::Option* declared, const Option& option) {
  const std::string name = long_name(option);
  if (!option.value.empty()) {
    const bool once = (option.traits & Option::repeatable) == 0;
    declared->take_all()->option_text(option.value)->each([=](const std::string& value) {
      if (value.empty()) reject("{} has an empty value", name);
      if (once && declared->count() > 1) reject("{} is given twice", name);
    });
  }
  declared->each([name, &option](const std::string& value) {
    try {
      option.read(value);
    } catch (const InputError& error) {
      reject("{}: {}", name, error.what());
    }
  });
}

/// Whether one of the words may be the option, with or without a value attached.
bool may_name(std::span<const std::string> words, const Option& option) {
  const auto begins_one = [&](std::string_view name) {
    return std::ranges::any_of(words, [&](const auto& word) { return word.starts_with(name); });
  };
  return option.names == undo_option || std::ranges::any_of(split(option.names, ','), begins_one) ||
         std::ranges::any_of(option.aliases, begins_one);
}

}  // namespace

std::string long_name(const Option& option) {
  return option.names.substr(option.names.rfind(',') + 1);
}

bool is_option(std::string_view word) { return word.size() > 1 && word.starts_with('-'); }

/// CLI11 checks and stores the options. We find where they end, because it would take a misspelt
/// option for the program's name, and has no spelling like "-np".
class CommandLine::Parser {
 public:
  /// CLI11 compares each option with all before it, which would be a third of the work of a launch.
  /// So given `words`, it is told only of the options that they may name.
  explicit Parser(CommandLine& line, std::optional<std::span<const std::string>> words = {})
      : line_(line), app_(line.heading_) {
    app_.set_help_flag();
    app_.formatter(std::make_shared<HelpLayout>());
    for (const auto& [title, option] : line.options_) {
      if (words && !may_name(*words, option)) continue;
      auto* declared =
          option.value.empty() ? app_.add_flag(option.names) : app_.add_option(option.names);
      add_validators(declared->description(option.help)->group(title), option);
      traits_[declared] = option.traits;
    }
    app_.set_help_flag("-h,--help", "print this help")->group(line.options_.back().first);
  }

  /// Takes the options at the start of `words`, and any "--" after them. Returns the rest.
  std::span<const std::string> take_options(std::span<const std::string> words) {
    while (!words.empty() && is_option(words[0])) {
      line_.has_dashes_ = words[0] == "--";
      if (line_.has_dashes_) return words.subspan(1);
      words = words.subspan(take_option(words));
    }
    return words;
  }

  void store() {
    try {
      app_.parse(Words(taken_.rbegin(), taken_.rend()));
    } catch (const CLI::ParseError& error) {
      throw InputError(error.what());
    }
  }

 private:
  /// "--smt" and "--no-smt=false" undo the setting of --no-smt, and "--no-strict" that of --strict.
  [[nodiscard]] std::optional<std::string> undone_flag(const std::string& word) const {
    if (!word.starts_with("--") || line_.find(word) != nullptr) return std::nullopt;
    const std::string key = word.ends_with("=false")    ? word.substr(2, word.rfind('=') - 2)
                            : word.starts_with("--no-") ? word.substr(5)
                                                        : "no-" + word.substr(2);
    const Option* flag = line_.find("--" + key);
    const bool is_setting = flag != nullptr && flag->value.empty() && contains(setting_keys(), key);
    return is_setting && line_.find(undo_option) != nullptr ? std::optional(key) : std::nullopt;
  }

  /// Returns the number of words that the option has.
  std::size_t take_option(std::span<const std::string> words) {
    std::string word = words[0];
    if (const auto key = undone_flag(word)) word = fmt::format("{}={}", undo_option, *key);
    const std::string spelling = word.substr(0, word.find('='));
    if (const Option* exact = line_.find(spelling)) {
      if (contains(exact->aliases, spelling)) word.replace(0, spelling.size(), long_name(*exact));
    } else if (line_.explain_unknown && spelling != "-h" && spelling != "--help") {
      line_.explain_unknown(spelling);
    }
    const auto end = word.starts_with("--") ? std::min(word.find('='), word.size()) : 2;
    const CLI::Option* option = find(word, word.substr(0, end));
    if (option == app_.get_help_ptr()) throw HelpRequest{Parser(line_).app_.help()};

    const bool attached = end < word.size();
    const auto& long_names = option->get_lnames();
    Given& given = line_.given_.emplace_back(Given{
        long_names.empty() ? word.substr(0, end) : "--" + long_names[0], {}, traits_[option]});
    taken_.push_back(given.name);
    if (option->get_expected_min() == 0) {
      if (attached) reject("{} takes no value", given.name);
      return 1;
    }
    if (!attached && words.size() == 1) {
      reject("{0} needs a value: {0} {1}", word, option->get_option_text());
    }
    std::string value = attached ? word.substr(word[end] == '=' ? end + 1 : end) : words[1];
    std::size_t count = attached ? 1 : 2;
    if ((given.traits & Option::takes_pair) != 0 && value.find('=') == std::string::npos) {
      if (count == words.size()) reject("{0} needs a name and a value: {0} VAR VALUE", spelling);
      value += "=" + words[count++];
    }
    given.value = taken_.emplace_back(std::move(value));
    return count;
  }

  [[nodiscard]] const CLI::Option* find(const std::string& word, const std::string& name) const {
    const bool is_long = word.starts_with("--");
    const CLI::Option* option = app_.get_option_no_throw(name);
    // "-n4" is an option and its value, but "-gpus" is a mistake.
    const bool mistaken = !is_long && word != name && option != nullptr &&
                          (option->get_expected_min() == 0 || line_.find("-" + word) != nullptr);
    if (option != nullptr && !mistaken) return option;

    Words known;
    const Parser whole(line_);
    for (const CLI::Option* other : whole.app_.get_options()) known.push_back(other->get_name());
    std::erase_if(known, [](const std::string& other) { return !other.starts_with("--"); });
    const std::string shown = is_long ? name : word;
    const auto hint = suggestion(shown, known);
    reject("unknown option {}{}", quote(shown),
           hint.empty() ? fmt::format("; see '{} --help'", line_.command_) : hint);
  }

  CommandLine& line_;
  CLI::App app_;
  std::map<const CLI::Option*, unsigned> traits_;
  Words taken_;
};

CommandLine::CommandLine(std::string command, std::string_view usage, std::string_view summary)
    : command_(std::move(command)),
      heading_(fmt::format("Usage: {} {}\n\n{}\n", command_, usage, summary)) {}

void CommandLine::add(const std::string& title, Options options) {
  for (Option& option : options) options_.emplace_back(title, std::move(option));
}

Words CommandLine::parse_before_program(std::span<const std::string> words) {
  // Setting CLI11 up would be a twentieth of the time that `srun rankbind PROGRAM` takes.
  if (!words.empty() && is_option(words[0])) {
    Parser parser(*this, words);
    words = parser.take_options(words);
    parser.store();
  }
  return {words.begin(), words.end()};
}

void CommandLine::parse(std::span<const std::string> words,
                        const std::function<bool(const std::string&)>& on_operand) {
  Parser parser(*this, words);
  for (; !(words = parser.take_options(words)).empty(); words = words.subspan(1)) {
    if (!on_operand || !on_operand(words[0])) {
      reject("unexpected argument {}; see '{} --help'", quote(words[0]), command_);
    }
  }
  parser.store();
}

const Option* CommandLine::find(std::string_view spelling) const {
  for (const auto& [title, option] : options_) {
    if (contains(split(option.names, ','), spelling) || contains(option.aliases, spelling)) {
      return &option;
    }
  }
  return nullptr;
}

bool CommandLine::has(std::string_view name) const {
  return std::ranges::count(given_, name, &Given::name) > 0;
}

bool CommandLine::has(Option::Trait trait) const {
  return std::ranges::any_of(given_, [&](const Given& one) { return (one.traits & trait) != 0; });
}

}  // namespace rankbind
