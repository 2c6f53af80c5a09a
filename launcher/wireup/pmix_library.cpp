#include "wireup/pmix_library.hpp"

#include <cstdlib>
#include <memory>

#include "base/format.hpp"
#include "os/shared_library.hpp"
#include "rankbind/error.hpp"

namespace rankbind {
namespace {

PmixLibrary load() {
  // Its plug-ins look for its symbols in the global scope.
  auto file = SharedLibrary::open(RANKBIND_PMIX_DIRECTORY "/libpmix.so.2", RTLD_GLOBAL);
  if (!file) file = SharedLibrary::open("libpmix.so.2", RTLD_GLOBAL);
  if (!file) throw Error(dlerror());

  PmixLibrary library{.directory = file->directory()};
#define FIND(name)                                    \
  library.name = file->find<decltype(::name)>(#name); \
  if (library.name == nullptr) throw Error("libpmix is too old: it lacks " #name);
  RANKBIND_PMIX_FUNCTIONS(FIND)
#undef FIND
  return library;
}

}  // namespace

const PmixLibrary& PmixLibrary::get() {
  static const PmixLibrary library = load();
  return library;
}

void PmixLibrary::check(pmix_status_t status, const char* call) const {
  if (status != PMIX_SUCCESS && status != PMIX_OPERATION_SUCCEEDED) {
    throw Error(fmt::format("{} failed: {}", call, PMIx_Error_string(status)));
  }
}

std::string take_string(char* text) {
  const std::unique_ptr<char, void (*)(void*)> owner(text, std::free);
  return text != nullptr ? text : "";
}

void PmixInfo::add_pointer(const char* key, pmix_data_type_t type, const void* value) {
  library_.check(library_.PMIx_Info_list_add(list_, key, value, type), key);
}

pmix_data_array_t PmixInfo::array() const {
  pmix_data_array_t array{};
  library_.check(library_.PMIx_Info_list_convert(list_, &array), "PMIx_Info_list_convert");
  return array;
}

}  // namespace rankbind
