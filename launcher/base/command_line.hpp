#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/text.hpp"

namespace rankbind {

/// One command's options. This is the only face of CLI11, which is slow to compile.
class CommandLine {
 public:
  /// An InputError that it throws gets the option's name in front.
  using Reader = std::function<void(const std::string& value)>;

  CommandLine(const std::string& command, const std::string& usage, const std::string& summary);
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;
  ~CommandLine();

  /// The help lists the options that follow under this title. An empty one hides them.
  void section(std::string title);
  /// `names` is like "-g,--gpus".
  void flag(const std::string& names, const std::string& help, bool& target, bool value = true);
  void option(const std::string& names, const std::string& value, const std::string& help,
              const Reader& read);
  void repeatable_option(const std::string& names, const std::string& value,
                         const std::string& help, const Reader& read);

  /// Reads options up to the first other word or "--", and returns the words after them.
  /// Throws InputError, or HelpRequest for --help.
  Words parse(std::span<const std::string> words);
  /// The same, for a command that takes only options.
  void parse_options(std::span<const std::string> words);

  /// An option that `parse` read, by its long name if it has one.
  struct Given {
    std::string name;
    std::optional<std::string> value;
    std::string section;
  };
  [[nodiscard]] const std::vector<Given>& given() const { return given_; }

  struct HelpRequest {
    std::string text;
  };

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
  std::vector<Given> given_;
};

}  // namespace rankbind
