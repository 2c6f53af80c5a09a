#pragma once

#include "base/text.hpp"

// What a job's line needs, if it is to run as the person who typed it meant. Pure.
namespace rankbind {

struct JobScript {
  /// With its last command in the foreground, so that the job ends when its work does.
  std::string text;
  /// It has syntax that only bash has, and that sh would refuse or take for something else.
  bool needs_bash = false;
  /// A word that bash would expand, but that works in sh too and so stays as it is. Usually empty.
  std::string unexpanded_word;
};

/// Throws InputError for a line whose work could not be waited for.
JobScript read_job_script(std::string_view line);

std::string unexpanded_warning(const std::string& word);

/// Whether the line ends in a backslash that joins it to the next.
bool is_continued(std::string_view line);

}  // namespace rankbind
