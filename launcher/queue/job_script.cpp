#include "queue/job_script.hpp"

#include <set>
#include <span>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "queue/shell_tokens.hpp"

namespace rankbind {
namespace {

using Tokens = std::span<const ShellToken>;

/// Substitutions within substitutions are read this deep.
constexpr int deepest_script = 8;

bool is_any(std::string_view text, std::initializer_list<std::string_view> choices) {
  return contains(choices, text);
}

bool is_redirection(const ShellToken& token) {
  return token.is_operator && token.text.find_first_of("<>") != std::string::npos &&
         !token.text.ends_with('(');
}

/// The simple commands: their words from the name on, without their redirections.
std::vector<std::vector<const ShellToken*>> simple_commands(Tokens tokens) {
  std::vector<std::vector<const ShellToken*>> commands(1);
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    const ShellToken& token = tokens[at];
    const bool is_assignment = token.bare.substr(leading_name(token.bare).size()).starts_with('=');
    const bool opens =
        is_any(token.bare, {"if", "then", "elif", "else", "while", "until", "do", "{", "!"});
    if (is_redirection(token)) {
      ++at;
    } else if (token.is_operator) {
      commands.emplace_back();
    } else if (!commands.back().empty() || !(is_assignment || opens)) {
      commands.back().push_back(&token);
    }
  }
  std::erase_if(commands, [](const auto& command) { return command.empty(); });
  return commands;
}

/// ${a/b/c}, ${a:1}, ${a^^}, ${!a}, ${a[1]}, $((a**2)), $RANDOM and their kin. A variable that
/// the script sets is an ordinary one to sh.
bool has_bash_expansion(std::string_view word, const std::set<std::string_view>& assigned) {
  for (auto at = word.find('$'); at != word.npos; at = word.find('$', at + 1)) {
    auto rest = word.substr(at + 1);
    const bool is_braced = rest.starts_with('{');
    if (word.starts_with("$[") && word.ends_with(']')) return true;
    if (rest.starts_with("((") && rest.substr(0, 200).find("**") < rest.substr(0, 200).find("))")) {
      return true;
    }
    if (is_braced) rest.remove_prefix(rest.starts_with("{#") ? 2 : 1);
    const auto name = leading_name(rest);
    if (is_any(name, {"RANDOM", "SRANDOM", "SECONDS", "PIPESTATUS", "BASHPID", "EPOCHSECONDS"}) &&
        !assigned.contains(name)) {
      return true;
    }
    const auto after = rest.substr(name.size(), 2);
    if (!is_braced || after.size() < 2) continue;
    if (name.empty() ? after[0] == '!' && after[1] != '}'
                     : contains(std::string_view("/^,[@"), after[0]) ||
                           (after[0] == ':' && !contains(std::string_view("-=?+"), after[1]))) {
      return true;
    }
  }
  return false;
}

/// Whether braces in the word hold `separator`, as {1..9} and {a,b} do.
bool has_braces_with(std::string_view bare, std::string_view separator) {
  for (auto close = bare.find('}'); close != bare.npos; close = bare.find('}')) {
    const auto open = bare.substr(0, close).rfind('{');
    if (open != bare.npos && bare.substr(open, close - open).find(separator) != bare.npos) {
      return true;
    }
    bare.remove_prefix(close + 1);
  }
  return false;
}

bool has_bash_operator(Tokens tokens) {
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    const ShellToken& token = tokens[at];
    if (token.is_operator &&
        is_any(token.text, {"&>", "&>>", "|&", "<<<", "<(", ">(", ";&", ";;&"})) {
      return true;
    }
    if (at + 1 == tokens.size()) break;
    const ShellToken& next = tokens[at + 1];
    const bool opens_next = next.is_operator && next.text == "(" && next.begin == token.end;
    const bool is_to_file =
        !parse_integer(next.text) && next.text != "-" && !next.text.starts_with('$');
    // An array, ((arithmetic)), a pattern such as !(a), and >&FILE.
    if (opens_next &&
        (token.is_operator ? token.text == "("
                           : contains(std::string_view("=!@+*?"), token.bare.back()))) {
      return true;
    }
    if (token.is_operator && token.text == ">&" && is_to_file) return true;
  }
  return false;
}

bool is_bash_command(const std::vector<const ShellToken*>& command) {
  const std::string& name = command[0]->bare;
  const auto has = [&](auto test) {
    return std::ranges::any_of(command, [&](const ShellToken* word) { return test(word->bare); });
  };
  const auto after_name = std::string_view(name).substr(leading_name(name).size());
  return is_any(name, {"[[", "function", "source", "select", "declare", "typeset", "let", "pushd",
                       "popd", "shopt", "mapfile", "readarray", "disown", "builtin"}) ||
         after_name.starts_with("+=") ||
         (name.size() > after_name.size() && after_name.starts_with('[') &&
          name.find("]=") != name.npos) ||
         (name == "set" && has([](auto& word) { return word == "pipefail"; })) ||
         (is_any(name, {"[", "test"}) && has([](auto& word) { return word == "=="; })) ||
         // These have no use for braces as they stand, where a program's argument may.
         (is_any(name, {"for", "cp", "mv", "rm", "ln", "mkdir", "touch", "cat", "ls"}) &&
          has([](auto& word) { return has_braces_with(word, ","); }));
}

void look_for_bash(Tokens tokens, JobScript& script, int depth = 0) {
  script.needs_bash |=
      has_bash_operator(tokens) || std::ranges::any_of(simple_commands(tokens), is_bash_command);
  std::set<std::string_view> assigned;
  for (const ShellToken& word : tokens) {
    if (const auto name = leading_name(word.bare); word.bare[name.size()] == '=') {
      assigned.insert(name);
    }
    script.needs_bash |= has_bash_expansion(word.expanding, assigned) ||
                         has_braces_with(word.bare, "..") ||
                         word.bare.find("$'") != std::string::npos;
    if (has_braces_with(word.bare, ",")) script.unexpanded_word = word.text;
    for (const auto& inner : depth < deepest_script ? word.inner : Words()) {
      look_for_bash(shell_tokens(inner), script, depth + 1);
    }
  }
}

/// The last '&', if no command follows it but those that only let go of what it started.
struct LastAmpersand {
  const ShellToken* token = nullptr;
  /// `disown` and `exit`, which would hide its status.
  std::vector<const ShellToken*> needless;
  bool is_in_loop = false;
};

LastAmpersand find_last_ampersand(Tokens tokens) {
  const auto is_it = [](const ShellToken& one) { return one.is_operator && one.text == "&"; };
  const auto last = std::find_if(tokens.rbegin(), tokens.rend(), is_it);
  if (last == tokens.rend() || last + 1 == tokens.rend()) return {};
  LastAmpersand found{&*last};
  bool lets_go = false;
  for (auto token = last.base(); token != tokens.end(); ++token) {
    if (is_redirection(*token) && token + 1 != tokens.end()) {
      ++token;
    } else if (token->is_operator) {
      if (!is_any(token->text, {")", ";", ";;", "\n"})) return {};
      if (std::exchange(lets_go, false) && token->text == ";") found.needless.push_back(&*token);
    } else if (lets_go |= is_any(token->bare, {"disown", "exit"}); lets_go) {
      found.needless.push_back(&*token);
    } else if (!is_any(token->bare, {"}", "fi", "esac", "done", "2"})) {
      return {};
    }
    found.is_in_loop |= token->bare == "done";
  }
  return found;
}

[[noreturn]] void refuse_background(std::string_view how) {
  reject(
      "{}, so the queue could not tell how its work ends; give each job a line of its own, in "
      "the foreground",
      how);
}

/// Some programs only start the work, in the background. Returns where setsid needs to be told not
/// to.
std::optional<std::size_t> check_last_command(Tokens tokens, int depth) {
  const auto commands = simple_commands(tokens);
  if (commands.empty()) return std::nullopt;
  Words words;
  for (const ShellToken* word : commands.back()) words.push_back(word->text);
  const auto is_prefix = [](const std::string& word) {
    const bool is_its_argument = word.find_first_of("-0123456789") == 0 || contains(word, '=');
    return is_its_argument || is_any(word, {"nohup", "env", "exec", "time", "nice", "ionice",
                                            "timeout", "stdbuf", "taskset", "xargs", "command"});
  };
  const auto start = std::ranges::find_if_not(words, is_prefix);
  if (start == words.end()) return std::nullopt;
  const std::string name = start->substr(start->rfind('/') + 1);
  const auto has_flag = [&](char letter) {
    const auto first = start + (name == "tmux" && start + 1 != words.end() ? 2 : 1);
    const auto end =
        std::find_if(first, words.end(), [](auto& word) { return !word.starts_with('-'); });
    return std::any_of(
        first, end, [&](auto& word) { return !word.starts_with("--") && contains(word, letter); });
  };

  if (is_any(name, {"coproc", "daemonize"}) ||
      (is_any(name, {"screen", "tmux"}) && has_flag('d'))) {
    refuse_background(
        fmt::format("it ends with {}, which leaves its command in the background", name));
  }
  const bool runs_script =
      name == "eval" || (is_any(name, {"sh", "bash", "dash", "zsh", "ksh"}) && has_flag('c'));
  if (runs_script && depth < deepest_script) {
    const auto script =
        std::find_if(start + 1, words.end(), [](auto& word) { return !word.starts_with('-'); });
    const auto inner = shell_tokens(name == "eval"          ? join({script, words.end()}, " ")
                                    : script != words.end() ? *script
                                                            : "");
    if (find_last_ampersand(inner).token != nullptr || check_last_command(inner, depth + 1)) {
      refuse_background(fmt::format("the script for {} ends in the background", name));
    }
  }
  // It forks if it leads a process group, as a job does.
  const bool may_fork = name == "setsid" && !has_flag('w') && !contains(words, "--wait");
  return may_fork ? std::optional(commands.back()[start - words.begin()]->end) : std::nullopt;
}

std::string in_foreground(std::string text, Tokens tokens) {
  const auto [ampersand, needless, is_in_loop] = find_last_ampersand(tokens);
  if (ampersand == nullptr) return text;
  if (is_in_loop) refuse_background("its loop leaves commands in the background");
  for (const ShellToken* token = tokens.data(); token < ampersand; ++token) {
    if (token->is_operator && token->text == "&" && is_any(token[1].text, {"else", "elif", ";;"})) {
      refuse_background("its branches end in the background");
    }
  }
  for (const ShellToken* token : needless) {
    text.replace(token->begin, token->end - token->begin, token->end - token->begin, ' ');
  }
  const auto* next = ampersand + 1;
  while (contains(needless, next)) ++next;
  const bool before_word =
      next != tokens.data() + tokens.size() && !next->is_operator && next->bare != "2";
  text[ampersand->begin] = before_word ? ';' : ' ';
  return std::string(trim(text));
}

}  // namespace

JobScript read_job_script(std::string_view line) {
  JobScript script{std::string(line)};
  auto tokens = shell_tokens(line);
  script.text = in_foreground(std::move(script.text), tokens);
  if (script.text != line) tokens = shell_tokens(script.text);
  look_for_bash(tokens, script);
  if (script.needs_bash) script.unexpanded_word.clear();
  if (const auto place = check_last_command(tokens, 0)) script.text.insert(*place, " -w");
  return script;
}

std::string unexpanded_warning(const std::string& word) {
  return fmt::format(
      "sh passes {} on with its braces, where bash would expand them; quote it, or use bash -c",
      quote(word));
}

bool is_continued(std::string_view line) {
  if ((line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 0) return false;
  const auto tokens = shell_tokens(line);
  return !tokens.empty() && tokens.back().end == line.size();  // Otherwise it is in a comment.
}

}  // namespace rankbind
