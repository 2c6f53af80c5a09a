#pragma once

#include <pmix.h>
#include <pmix_server.h>

#include <string>
#include <type_traits>

namespace rankbind {

#define RANKBIND_PMIX_FUNCTIONS(X)        \
  X(PMIx_Error_string)                    \
  X(PMIx_Info_list_add)                   \
  X(PMIx_Info_list_convert)               \
  X(PMIx_Info_list_release)               \
  X(PMIx_Info_list_start)                 \
  X(PMIx_Parse_cpuset_string)             \
  X(PMIx_generate_ppn)                    \
  X(PMIx_generate_regex)                  \
  X(PMIx_server_generate_locality_string) \
  X(PMIx_server_init)                     \
  X(PMIx_server_register_client)          \
  X(PMIx_server_register_nspace)          \
  X(PMIx_server_setup_fork)

/// libpmix, opened on first use: a job without Open MPI should not pay for loading it.
struct PmixLibrary {
  /// Throws Error if it cannot be opened.
  static const PmixLibrary& get();

  /// Throws Error, naming `call`, unless `status` is a success.
  void check(pmix_status_t status, const char* call) const;

  /// Where it was found.
  std::string directory;

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name being declared.
#define RANKBIND_PMIX_MEMBER(name) std::add_pointer_t<decltype(::name)> name = nullptr;
  RANKBIND_PMIX_FUNCTIONS(RANKBIND_PMIX_MEMBER)
#undef RANKBIND_PMIX_MEMBER
};

/// Copies a string that libpmix allocated, and frees it.
std::string take_string(char* text);

/// Builds an array of pmix_info_t.
class PmixInfo {
 public:
  PmixInfo() = default;
  PmixInfo(const PmixInfo&) = delete;
  PmixInfo& operator=(const PmixInfo&) = delete;
  ~PmixInfo() { library_.PMIx_Info_list_release(list_); }

  /// `value` must be of the C type that `type` stands for.
  template <typename Value>
  void add(const char* key, pmix_data_type_t type, const Value& value) {
    add_pointer(key, type, &value);
  }
  void add(const char* key, const std::string& text) {
    add_pointer(key, PMIX_STRING, text.c_str());
  }
  void add_pointer(const char* key, pmix_data_type_t type, const void* value);

  /// The array lasts as long as the process, as the server does.
  [[nodiscard]] pmix_data_array_t array() const;

 private:
  const PmixLibrary& library_ = PmixLibrary::get();
  void* list_ = library_.PMIx_Info_list_start();
};

}  // namespace rankbind
