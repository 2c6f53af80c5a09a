#pragma once

#include "base/text.hpp"

namespace rankbind {

struct ShellToken {
  bool is_operator = false;
  /// Where it stands in the script.
  std::size_t begin = 0;
  std::size_t end = 0;
  /// An operator as it is written, or a word without its quotes.
  std::string text;
  /// The word with '_' in place of whatever is quoted, or is within a substitution.
  std::string bare;
  /// The word with '_' only for what single quotes and backslashes protect.
  std::string expanding;
  /// The scripts of its command substitutions.
  Words inner;
};

/// The words and operators of a script, as sh or bash finds them, up to any here-document's text.
/// Comments are left out. It judges nothing: a script that is wrong gives some tokens too.
std::vector<ShellToken> shell_tokens(std::string_view script);

/// The letters, digits and underscores with which the text starts, as in a variable's name.
std::string_view leading_name(std::string_view text);

}  // namespace rankbind
