#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/errors.hpp"

namespace rankbind {

/// Keeps keys in the order in which they were added.
using Json = nlohmann::ordered_json;

/// The version of the JSON that we print. Keys may be added within one version.
inline constexpr int json_schema = 1;

/// Bytes that are not UTF-8 become U+FFFD. A negative `indent` gives one line.
std::string to_text(const Json& value, int indent = -1);

/// Whether JSON can hold the text as it is.
bool is_utf8(const std::string& text);

/// Throws InputError if the text is malformed or nested absurdly deep.
Json parse_json(std::string_view text);

/// nlohmann's message, without its error code.
std::string plain_message(const Json::exception& error);

/// Returns `read(parse_json(text))`. Any fault becomes an InputError that begins with `what`.
template <typename Read>
auto read_json(std::string_view text, std::string_view what, Read read) {
  try {
    return read(parse_json(text));
  } catch (const Json::exception& error) {
    reject("{}: {}", what, plain_message(error));
  } catch (const InputError& error) {
    reject("{}: {}", what, error.what());
  }
}

}  // namespace rankbind
