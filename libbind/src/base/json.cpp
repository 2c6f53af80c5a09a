#include "base/json.hpp"

#include "base/text.hpp"

namespace rankbind {
namespace {

constexpr int deepest_nesting = 64;
constexpr int most_values = 4'000'000;

/// Copying or printing a value recurses, and it is many times the size of its text, so it is
/// bounded before it is built.
void limit_shape(std::string_view text) {
  int depth = 0;
  int values = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (letter == '\\') ++i;
    } else if (letter == ',' && ++values > most_values) {
      reject("it has more values than the limit of {}", most_values);
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if ((letter == '[' || letter == '{') && ++depth > deepest_nesting) {
      reject("it nests deeper than the limit of {}", deepest_nesting);
    }
  }
}

/// An ordered object searches all its keys for each new one. These are known to differ already.
Json with_keys_sorted(nlohmann::json&& value) {
  if (!value.is_structured()) return value;
  if (value.is_array()) {
    Json::array_t items;
    items.reserve(value.size());
    for (auto& item : value) items.push_back(with_keys_sorted(std::move(item)));
    return items;
  }
  Json::object_t members;
  members.reserve(value.size());
  for (const auto& [key, item] : value.items()) {
    members.emplace_back(key, with_keys_sorted(std::move(item)));
  }
  return members;
}

}  // namespace

std::string to_text(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

bool is_utf8(const std::string& text) {
  const Json value = text;
  return to_text(value) == value.dump(-1, ' ', false, Json::error_handler_t::ignore);
}

Json parse_json(std::string_view text) {
  limit_shape(text);
  try {
    constexpr std::size_t short_enough = 16 << 10;
    return text.size() < short_enough ? Json::parse(text)
                                      : with_keys_sorted(nlohmann::json::parse(text));
  } catch (const Json::exception& error) {
    reject("it is not valid JSON: {}", plain_message(error));
  }
}

std::string plain_message(const Json::exception& error) {
  constexpr std::size_t longest = 300;
  const std::string_view text = error.what();
  return printable(trim(text.substr(text.find(']') + 1, longest)));
}

}  // namespace rankbind
