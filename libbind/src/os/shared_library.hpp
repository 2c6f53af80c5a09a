#pragma once

#include <dlfcn.h>

#include <array>
#include <climits>
#include <optional>
#include <string>

namespace rankbind {

/// A library opened at run time, so that one binary runs with or without it. It is never closed:
/// drivers leave threads and exit handlers behind.
class SharedLibrary {
 public:
  static std::optional<SharedLibrary> open(const std::string& name, int flags = RTLD_LOCAL) {
    void* handle = dlopen(name.c_str(), RTLD_LAZY | flags);
    if (handle == nullptr) return std::nullopt;
    return SharedLibrary(handle);
  }

  /// Null if the library lacks the function.
  template <typename Function>
  [[nodiscard]] Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(handle_, name));
  }

  [[nodiscard]] std::string directory() const {
    std::array<char, PATH_MAX> path{};
    dlinfo(handle_, RTLD_DI_ORIGIN, path.data());
    return path.data();
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_;
};

}  // namespace rankbind
