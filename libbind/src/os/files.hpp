#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rankbind {

/// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int descriptor) : descriptor_(descriptor) {}
  Fd(Fd&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(std::exchange(other.descriptor_, -1));
    return *this;
  }
  ~Fd() { reset(); }

  [[nodiscard]] int get() const { return descriptor_; }
  explicit operator bool() const { return descriptor_ >= 0; }
  void reset(int descriptor = -1);

 private:
  int descriptor_ = -1;
};

struct Pipe {
  Fd read_end;
  Fd write_end;
};

/// Both ends are close-on-exec, and have `flags` too.
Pipe make_pipe(int flags = 0);

/// The rest of a file, stopping once it has more than `limit` bytes. On failure errno says why.
std::optional<std::string> read_up_to(const Fd& file, std::size_t limit);

/// The content of a kernel file, or nothing if it is absent or forbidden.
std::optional<std::string> read_kernel_file(const std::string& path);

/// The same, where a file that cannot be read is as good as an empty one.
inline std::string kernel_text(const std::string& path) {
  return read_kernel_file(path).value_or("");
}

/// The content of a file that a user named, less any byte-order mark. Throws InputError, calling
/// the file `what`, if it cannot be read or is larger than `limit` bytes.
std::string read_user_file(const std::string& path, std::string_view what, std::size_t limit);

/// The same for the rest of a descriptor, such as stdin, which may have no path to open.
std::string read_user_input(int descriptor, std::string_view what, std::size_t limit);

/// Makes or replaces a file. Throws InputError.
void write_file(const std::string& path, std::string_view content);

/// Makes a directory that a user named, and its parents. Throws InputError.
void make_directories(const std::string& path);

/// The sorted names in a directory, or none if it cannot be read.
std::vector<std::string> list_directory(const std::string& path);

/// The names that are numbers, as processes and threads are in /proc, in ascending order.
std::vector<int> list_numbers(const std::string& path);

bool path_exists(const std::string& path);

/// Writes all of `data`, waiting if need be. Returns false, with errno set, if it cannot.
bool write_all(int descriptor, std::string_view data);

}  // namespace rankbind
