// The archive's library holds a libstdc++ of its own, as RHEL 8's is too old. Each copy counts a
// thread's exceptions, and one thrown in ours and caught in the caller's would leave both counts
// wrong for good. So the linker sends our copy here, and it uses the caller's counts if there are
// any. Their layout is fixed by the C++ ABI.

#include <dlfcn.h>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names.
extern "C" {

void* __real___cxa_get_globals();

void* __wrap___cxa_get_globals() {
  static void* const callers = dlsym(RTLD_DEFAULT, "__cxa_get_globals");
  return callers != nullptr ? reinterpret_cast<void* (*)()>(callers)() : __real___cxa_get_globals();
}

void* __wrap___cxa_get_globals_fast() { return __wrap___cxa_get_globals(); }
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
