#pragma once

#include <string>

namespace rankbind {

/// The two families of MPI. Open MPI finds its peers through PMIx, and MPICH through PMI-1.
enum class MpiFamily { unknown, open_mpi, mpich };

/// The MPI that a program links directly. Unknown for scripts, and for programs that load it later.
MpiFamily linked_mpi(const std::string& program);

}  // namespace rankbind
