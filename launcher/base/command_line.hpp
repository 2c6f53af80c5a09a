#pragma once

#include <functional>
#include <span>

#include "base/text.hpp"

namespace rankbind {

bool is_option(std::string_view word);

/// The option that undoes a setting. The opposite of a flag is short for it.
inline constexpr std::string_view undo_option = "--default";

/// One option, declared once for the parser, the help, and the commands that pass it on.
struct Option {
  /// Stores a value. An InputError that it throws gets the option's name in front.
  using Reader = std::function<void(const std::string& value)>;

  enum Trait : unsigned {
    repeatable = 1,
    /// It says where ranks go.
    places = 2,
    /// A hand-over acts on it, and does not pass it to the rankbind that wraps each rank.
    not_for_ranks = 4,
    /// `check` passes it to the probes that it launches.
    for_probes = 8,
    /// Its value "A=B" may also be the two words A and B.
    takes_pair = 16,
    /// In a job of several programs, each has its own.
    per_program = 32,
    /// It belongs to --compare.
    compares = 64,
  };

  /// Such as "-g,--gpus".
  std::string names;
  /// What the help calls its value. Empty for a flag.
  std::string value;
  std::string help;
  Reader read;
  unsigned traits = 0;
  /// mpiexec's spellings of it, such as "-np", which CLI11 cannot declare.
  Words aliases;
};

using Options = std::vector<Option>;

/// "--gpus", or for an option without one, its short name.
std::string long_name(const Option& option);

/// Readers that store `parse(value)`, the value as it is, or for a flag a constant.
template <typename Target, typename Parse = std::identity>
Option::Reader store(Target& target, Parse parse = {}) {
  return [&target, parse](const std::string& value) { target = parse(value); };
}
inline Option::Reader set_to(bool& target, bool constant) {
  return [&target, constant](const std::string& /*value*/) { target = constant; };
}

/// One command's options. Only its source includes CLI11, which is slow to compile.
class CommandLine {
 public:
  CommandLine(std::string command, std::string_view usage, std::string_view summary);

  /// The help lists the options under this title. An empty one hides them.
  void add(const std::string& title, Options options);

  /// Called with the name of an option that is not this command's. It may throw a better message
  /// than "unknown option".
  std::function<void(const std::string& name)> explain_unknown;

  /// Reads options up to the first other word or "--", and returns the words after them.
  /// Throws InputError, or HelpRequest for --help.
  Words parse_before_program(std::span<const std::string> words);
  /// Reads all the words. Those that are no options go to `on_operand`, which may refuse them.
  void parse(std::span<const std::string> words,
             const std::function<bool(const std::string&)>& on_operand = {});

  /// An option on the line, by its long name if it has one.
  struct Given {
    std::string name;
    std::optional<std::string> value;
    unsigned traits = 0;
  };
  [[nodiscard]] const std::vector<Given>& given() const { return given_; }
  [[nodiscard]] bool has(std::string_view name) const;
  [[nodiscard]] bool has(Option::Trait trait) const;

  /// The option that is spelt exactly so, if there is one.
  [[nodiscard]] const Option* find(std::string_view spelling) const;
  /// Whether "--" stood before the program.
  [[nodiscard]] bool has_dashes() const { return has_dashes_; }

  struct HelpRequest {
    std::string text;
  };

 private:
  class Parser;

  std::string command_;
  std::string heading_;
  /// Each with its title.
  std::vector<std::pair<std::string, Option>> options_;
  std::vector<Given> given_;
  bool has_dashes_ = false;
};

}  // namespace rankbind
