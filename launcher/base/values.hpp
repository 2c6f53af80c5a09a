#pragma once

#include <chrono>

#include "base/text.hpp"

// Readers of options' values. They throw InputError.
namespace rankbind {

/// A whole number of at least 1, or of at least 0.
int parse_count(std::string_view text);
int parse_count_or_zero(std::string_view text);
/// Seconds, or a number with the unit ms, s, m or h.
std::chrono::milliseconds parse_duration(std::string_view text);
/// The same, but above 0.
std::chrono::milliseconds parse_time_limit(std::string_view text);
/// Bytes, from "8G", "512MiB", or a number of MiB as nvidia-smi shows them.
std::uint64_t parse_size(std::string_view text);
/// The entries of a comma-separated list, of which none may be empty.
Words parse_list(std::string_view text);

}  // namespace rankbind
