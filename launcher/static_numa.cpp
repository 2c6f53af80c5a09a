// Keeps the rest of the static libnuma out of the program. We use only its system calls, but their
// object file also names this function, whose own file surveys every NUMA node at each start.

#include <cstdlib>

/// Only libnuma's affinity calls use it, and we make none. It is weak and hidden, so that a libnuma
/// that is linked whole, or shared, uses its own.
extern "C" [[gnu::weak, gnu::visibility("hidden")]] unsigned numa_bitmask_nbytes(
    struct bitmask* /*mask*/) {
  std::abort();
}
