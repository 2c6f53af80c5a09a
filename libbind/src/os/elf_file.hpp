#pragma once

#include <cstdint>

#include "base/text.hpp"
#include "os/files.hpp"

namespace rankbind {

/// A program or shared library of this machine's kind. Any other file seems to have nothing.
class ElfFile {
 public:
  explicit ElfFile(const std::string& path);

  /// The libraries that it links directly.
  [[nodiscard]] Words needed_libraries() const;
  /// Where a symbol that it exports lies, from the start of its mapping.
  [[nodiscard]] std::optional<std::uintptr_t> symbol(std::string_view name) const;

 private:
  Fd file_;
};

}  // namespace rankbind
