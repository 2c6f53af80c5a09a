#pragma once

#include <span>

#include "rankbind/plan.hpp"

// The placement options, declared once for the command line, settings files and Python.
namespace rankbind {

struct RequestOption {
  /// As in "--cores", without the dashes.
  std::string_view name;
  /// What the help calls its value. Empty for a flag.
  std::string_view value;
  std::string_view help;
  /// Stores the value, in place of any earlier one. Throws InputError.
  void (*read)(Request& request, std::string_view value);

  enum Trait : unsigned {
    /// Its value is a comma-separated list.
    list = 1,
    /// The jobs of a queue have no use for it.
    only_for_ranks = 2,
    /// It chooses hardware, which a saved plan does in its place.
    chooses = 4,
  };
  unsigned traits = 0;
};

std::span<const RequestOption> request_options();

/// Gives `request` the value in `defaults` of each option that it has left at its own default.
void fill_defaults(Request& request, const Request& defaults);

/// Whether discovery must find the GPUs' UUIDs for it, even if that means opening NVML.
bool needs_uuids(const Request& request);

/// Null if there is none of that name.
const RequestOption* find_request_option(std::string_view name);

}  // namespace rankbind
