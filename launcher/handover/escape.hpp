#pragma once

#include "base/program.hpp"

// mpirun and Hydra do not pass every argument on as it is: ":" starts another program, an empty
// word vanishes, and "--mca" is taken wherever it stands. Such words travel percent-encoded, after
// a first word that says so.
namespace rankbind {

/// rankbind's arguments for running `command` with `options`.
Words escape_words(const Words& options, const Words& command);

/// The same for several programs, each with its own options too.
Words escape_programs(const Words& options, const std::vector<Program>& programs);

/// Undoes that. Arguments that are not escaped come back unchanged.
Words unescape_words(Words words);

}  // namespace rankbind
