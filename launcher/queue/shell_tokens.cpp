#include "queue/shell_tokens.hpp"

#include <algorithm>
#include <array>

#include "base/lists.hpp"

namespace rankbind {
namespace {

/// Each comes before any that it starts with.
constexpr auto shell_operators = std::to_array<std::string_view>(
    {";;&", "&>>", "<<<", "&&", "||", ";;", ";&", "&>", "|&", "<<", ">>", "<&", ">&",
     "<(",  ">(",  ">|",  "<>", "&",  "|",  ";",  "<",  ">",  "(",  ")",  "\n"});

class Tokenizer {
 public:
  explicit Tokenizer(std::string_view script) : script_(script) {}

  std::vector<ShellToken> all() && {
    std::vector<ShellToken> tokens;
    bool has_here_document = false;
    while (at_ < script_.size()) {
      if (script_[at_] == ' ' || script_[at_] == '\t' || rest().starts_with("\\\n")) {
        at_ += script_[at_] == '\\' ? 2 : 1;
      } else if (script_[at_] == '#') {
        at_ = std::min(script_.find('\n', at_), script_.size());
      } else if (const auto name = operator_here(); !name.empty()) {
        if (name == "\n" && has_here_document) break;
        has_here_document |= name == "<<";
        tokens.push_back({true, at_, at_ + name.size(), std::string(name)});
        at_ += name.size();
      } else {
        tokens.push_back(word());
      }
    }
    return tokens;
  }

 private:
  [[nodiscard]] std::string_view rest() const { return script_.substr(at_); }

  [[nodiscard]] std::string_view operator_here() const {
    if (!contains(std::string_view(";&|<>()\n"), script_[at_])) return {};
    return *std::ranges::find_if(shell_operators,
                                 [&](auto one) { return rest().starts_with(one); });
  }

  ShellToken word() {
    ShellToken token{.begin = at_};
    const auto add = [&](std::string_view text, bool is_bare, bool expands) {
      token.text += text;
      token.bare += is_bare ? text : "_";
      token.expanding += expands ? text : "_";
    };
    for (bool in_double = false; at_ < script_.size();) {
      const char letter = script_[at_];
      if (!in_double && (letter == ' ' || letter == '\t' || !operator_here().empty())) break;
      if (letter == '\\') {
        if (!rest().starts_with("\\\n")) add(rest().substr(1, 1), false, false);
        at_ = std::min(at_ + 2, script_.size());
      } else if (letter == '"') {
        in_double = !in_double;
        add("", false, false);
        ++at_;
      } else if (letter == '\'' && !in_double) {
        const bool after_dollar = token.bare.ends_with('$');
        add(take_through(script_.find('\'', at_ + 1), 1), false, false);
        if (after_dollar) token.bare.back() = '\'';
      } else if (letter == '`') {
        token.inner.emplace_back(take_through(script_.find('`', at_ + 1), 1));
        add("", false, false);
      } else if (rest().starts_with("$((") || rest().starts_with("${")) {
        add(take_through(closing_bracket(), 0), false, true);
      } else if (rest().starts_with("$(")) {
        token.inner.emplace_back(take_through(closing_bracket(), 2));
        add("", false, false);
      } else {
        add(script_.substr(at_++, 1), !in_double, true);
      }
    }
    token.end = at_;
    return token;
  }

  /// Moves past `last`. Returns the text between, or with no opener, the whole.
  std::string_view take_through(std::size_t last, std::size_t opener) {
    last = std::min(last, script_.size());
    const auto text = script_.substr(at_ + opener, last - at_ - opener + (opener == 0 ? 1 : 0));
    at_ = std::min(last + 1, script_.size());
    return text;
  }

  /// For the bracket after the '$' here.
  [[nodiscard]] std::size_t closing_bracket() const {
    const char open = script_[at_ + 1];
    const char close = open == '(' ? ')' : '}';
    int depth = 0;
    for (std::size_t at = at_ + 1; at < script_.size(); ++at) {
      const char letter = script_[at];
      if (letter == '\\') ++at;
      if (letter == '\'' || letter == '"') {
        at = std::min(script_.find(letter, at + 1), script_.size());
      }
      if (letter == open) ++depth;
      if (letter == close && --depth == 0) return at;
    }
    return script_.size();
  }

  std::string_view script_;
  std::size_t at_ = 0;
};

}  // namespace

std::vector<ShellToken> shell_tokens(std::string_view script) { return Tokenizer(script).all(); }

std::string_view leading_name(std::string_view text) {
  const auto is_in_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  return {text.begin(), std::ranges::find_if_not(text, is_in_name)};
}

}  // namespace rankbind
