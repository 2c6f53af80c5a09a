#pragma once

#include "rankbind/plan.hpp"

// An MPI library that finds no server of its own kind starts each rank as a job of size 1, and says
// nothing. Where we run no server to refuse it, these make it fail and print `advice`, which must
// have no blanks. They do not affect other programs.
namespace rankbind {

void forbid_singleton_open_mpi(Environment& environment, std::string_view advice);

/// Leaves two descriptors open for the program to inherit.
void forbid_singleton_mpich(Environment& environment, std::string_view advice);

/// Removes the variables by which a rank finds an outer launcher's server, or takes its rank there.
void forget_outer_servers(Environment& environment);

}  // namespace rankbind
