#include "handover/escape.hpp"

#include <algorithm>

#include "base/errors.hpp"

namespace rankbind {
namespace {

constexpr std::string_view marker = "--escaped";
constexpr std::string_view empty_word = "%";

std::string escape(std::string_view word, bool may_be_option) {
  if (word.empty()) return std::string(empty_word);
  may_be_option &= word != "--bind-to";  // Open MPI 5 takes it for its own, wherever it stands.
  std::string result;
  for (const char letter : word) {
    const bool special_first =
        result.empty() && (letter == ':' || (letter == '-' && !may_be_option));
    const std::string alone(1, letter);
    const bool plain = letter != '%' && !special_first && shell_quote(alone) == alone;
    result += plain ? alone : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return result;
}

std::string unescape(std::string_view word) {
  if (word == empty_word) return "";
  std::string result;
  for (std::size_t i = 0; i < word.size(); ++i) {
    if (word[i] != '%') {
      result += word[i];
      continue;
    }
    const auto code = parse_integer<unsigned char>(word.substr(i + 1, 2), 16);
    if (code.value_or(0) == 0) reject("{} is not percent-encoded, as {} says", quote(word), marker);
    result += static_cast<char>(*code);
    i += 2;
  }
  return result;
}

}  // namespace

Words escape_words(const Words& options, const Words& command) {
  Words plain{"run"};
  plain.insert(plain.end(), options.begin(), options.end());
  plain.insert(plain.end(), command.begin(), command.end());

  Words escaped{"run"};
  for (const auto& word : options) escaped.push_back(escape(word, true));
  for (const auto& word : command) escaped.push_back(escape(word, false));
  const bool needed = escaped != plain;
  escaped.insert(escaped.end() - std::ssize(command), "--");
  if (needed) escaped.emplace(escaped.begin(), marker);
  return escaped;
}

Words escape_programs(const Words& options, const std::vector<Program>& programs) {
  Words escaped{std::string(marker), "run"};
  for (const auto& word : options) escaped.push_back(escape(word, true));
  for (const Program& program : programs) {
    if (&program != programs.data()) escaped.push_back(escape(":", false));
    for (const auto& word : program.options) escaped.push_back(escape(word, true));
    for (const auto& word : program.command) escaped.push_back(escape(word, false));
  }
  return escaped;
}

Words unescape_words(Words words) {
  if (words.empty() || words.front() != marker) return words;
  words.erase(words.begin());
  std::ranges::transform(words, words.begin(), unescape);
  return words;
}

}  // namespace rankbind
