#include "queue/job_command.hpp"

#include <algorithm>
#include <array>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/program.hpp"

namespace rankbind {
namespace {

/// Copies a script, replacing each `mark` with `replacement(quote)`, where `quote` is the kind of
/// quotes that it stands in, or a blank. "${#}" and the like are the shell's, and stay.
template <typename Replacement>
std::string substitute(std::string_view script, std::string_view mark, Replacement replacement) {
  std::string result;
  std::string open = " ";  // The quotes and parentheses that we are within.
  for (std::size_t i = 0; i < script.size(); ++i) {
    const char letter = script[i];
    const char within = open.back();
    const bool quoted = within == '\'' || within == '"';
    if (letter == '#' && !quoted && (i == 0 || trim(script.substr(i - 1, 1)).empty())) {
      const auto comment = script.substr(i, script.find('\n', i) - i);
      result += comment;
      i += comment.size() - 1;
      continue;
    }
    if (script.substr(i).starts_with(mark) && (i == 0 || script[i - 1] != '$')) {
      result += replacement(quoted ? within : ' ');
      i += mark.size() - 1;
      continue;
    }
    result += letter;
    if (letter == (within == '(' ? ')' : within) && open.size() > 1) {
      open.pop_back();
    } else if (within == '\'') {
      continue;
    } else if (letter == '\\' && i + 1 < script.size()) {
      result += script[++i];
    } else if (letter == '`' || (quoted ? letter == '(' && script[i - 1] == '$'
                                        : contains(std::string_view("'\"("), letter))) {
      open += letter;
    }
  }
  return result;
}

/// `word` as it must be written within a kind of quotes: outside them.
std::string outside_quotes(char quote, const std::string& word) {
  return quote == ' ' ? word : quote + word + quote;
}

/// Whether a shell would do no more than split the script at blanks and run the result.
bool is_plain(const Words& words) {
  // These are programs too, but not quite the same as the shell's own.
  constexpr std::array builtins{"echo",    "printf", "pwd",  "kill",  "time",  "cd",
                                "command", "read",   "wait", "umask", "ulimit"};
  return !words.empty() && words[0].find('=') == std::string::npos &&
         !contains(builtins, words[0]) && std::ranges::all_of(words, [](const std::string& word) {
           return shell_quote(word) == word;
         });
}

/// A line from a script that ran its jobs in the background would end before its work does.
std::string in_foreground(std::string_view script) {
  if (!script.ends_with('&') || script.ends_with("&&")) return std::string(script);
  const auto command = script.substr(0, script.size() - 1);
  const bool escaped = (command.size() - (command.find_last_not_of('\\') + 1)) % 2 == 1;
  return std::string(escaped || command.empty() ? script : trim(command));
}

}  // namespace

std::string complete_template(std::string_view text) {
  const auto has_mark = [](const std::string& script) {
    return substitute(script, "{}", [](char) { return ""; }) != script;
  };
  std::string script(trim(text));
  if (!has_mark(script) && !has_mark(script += " {}")) {
    reject("it ends in a comment, and has no {{}} for the value");
  }
  return script;
}

JobCommand::JobCommand(const std::optional<std::string>& command_template, std::string line)
    : script_(command_template.value_or(line)) {
  if (command_template) value_ = std::move(line);
}

std::string JobCommand::text() const {
  // Journals know "job &" as "job", and "job&" as it stands.
  if (!value_) return script_.ends_with(" &") ? in_foreground(script_) : script_;
  return substitute(script_, "{}",
                    [&](char quote) { return outside_quotes(quote, shell_quote(*value_)); });
}

void JobCommand::fill(Child& child, std::string_view gpus, std::int64_t number) const {
  struct Mark {
    const char* text;
    const char* variable;
    std::string value;
  };
  std::vector<Mark> marks{{"{gpu}", "RANKBIND_GPUS", std::string(gpus)},
                          {"{#}", job_variable, std::to_string(number)}};
  if (value_) marks.push_back({"{}", "RANKBIND_VALUE", *value_});

  std::string script = in_foreground(script_);
  std::string pasted = script;
  for (const Mark& mark : marks) {
    child.environment[mark.variable] = mark.value;
    pasted = substitute(pasted, mark.text, [&](char) { return shell_quote(mark.value); });
    // The shell never parses a variable's value, so it stays text even if we misjudge the quotes.
    // One that needs no quotes gets none, which suits $((arithmetic)).
    const bool harmless = shell_quote(mark.value) == mark.value;
    script = substitute(script, mark.text, [&](char quote) {
      if (!harmless) return outside_quotes(quote, fmt::format("\"${}\"", mark.variable));
      return quote == '\'' ? mark.value : fmt::format("${{{}}}", mark.variable);
    });
  }

  const auto parts = split(pasted, ' ');
  Words words(parts.begin(), parts.end());
  const auto program = is_plain(words) && pasted.find_first_of("\t\n") == std::string::npos
                           ? search_path(words[0], child.environment)
                           : std::nullopt;
  child.path = program.value_or("/bin/sh");
  child.arguments = program ? std::move(words) : Words{"sh", "-c", "--", std::move(script)};
}

}  // namespace rankbind
