#include "lease/lock_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace rankbind {
namespace {

struct flock as_flock(short type, LockFile::Range range) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = range.start, .l_len = range.size};
}

[[noreturn]] void unusable(const std::string& path, std::string_view why) {
  throw Error(fmt::format(
      "cannot use {} for GPU leases: {}; remove it while no GPU is leased, or have everyone set "
      "RANKBIND_LEASE_DIR to another directory",
      quote(path), why));
}

Fd open_directory(const std::string& path) {
  const bool is_new = mkdir(path.c_str(), S_IRWXU) == 0;
  Fd directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (directory && is_new) fchmod(directory.get(), S_ISVTX | ACCESSPERMS);
  return directory;
}

Fd open_lease_file(const Fd& directory, const std::string& name) {
  constexpr int flags = O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  // In a sticky directory the kernel refuses O_CREAT on another user's file, so it comes second.
  Fd file(openat(directory.get(), name.c_str(), flags));
  if (file || errno != ENOENT) return file;
  file.reset(openat(directory.get(), name.c_str(), flags | O_CREAT | O_EXCL, DEFFILEMODE));
  if (file) fchmod(file.get(), DEFFILEMODE);
  return file;
}

}  // namespace

LockFile::LockFile(std::string directory, std::string name)
    : directory_(std::move(directory)), name_(std::move(name)), owner_(getpid()) {
  open_file();
}

LockFile::~LockFile() {
  if (file_ && getpid() == owner_) unlock({});
}

void LockFile::open_file() {
  const std::string path = directory_ + "/" + name_;
  // Another user may have just made the directory or the file, and not yet opened it to us.
  for (int tries_left = 20;; --tries_left) {
    const Fd directory = open_directory(directory_);
    file_ = directory ? open_lease_file(directory, name_) : Fd();
    if (file_) break;
    const int error = errno;
    if (tries_left == 0 || (error != EEXIST && error != EACCES)) {
      unusable(directory ? path : directory_,
               error == ELOOP ? "it is a symbolic link" : error_text(error));
    }
    usleep(2000);
  }
  struct stat status {};
  if (fstat(file_.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    unusable(path, "it is not a plain file");
  }
}

bool LockFile::reopen_if_removed() {
  struct stat status {};
  if (fstat(file_.get(), &status) != 0 || status.st_nlink > 0) return false;
  open_file();
  return true;
}

bool LockFile::lock(Range range) const {
  const auto request = as_flock(F_WRLCK, range);
  if (fcntl(file_.get(), F_OFD_SETLK, &request) == 0) return true;
  if (errno != EAGAIN && errno != EACCES) throw_errno("cannot lock a GPU's lease file");
  return false;
}

void LockFile::unlock(Range range) const {
  const auto request = as_flock(F_UNLCK, range);
  fcntl(file_.get(), F_OFD_SETLK, &request);
}

// The kernel names one lock at a time, so the search goes on to each side of it.
std::vector<LockFile::Range> LockFile::others_locks(Range range) const {
  std::vector<Range> found;
  for (std::vector<Range> unsearched{range}; !unsearched.empty();) {
    const auto [start, size] = unsearched.back();
    unsearched.pop_back();
    auto other = as_flock(F_WRLCK, {start, size});
    if (fcntl(file_.get(), F_OFD_GETLK, &other) != 0) throw_errno("cannot test a GPU's lease file");
    if (other.l_type == F_UNLCK) continue;
    found.push_back({other.l_start, other.l_len});
    if (other.l_start > start) unsearched.push_back({start, other.l_start - start});
    if (other.l_len == 0) continue;
    const off_t end = other.l_start + other.l_len;
    if (size == 0 || end < start + size) {
      unsearched.push_back({end, size == 0 ? 0 : start + size - end});
    }
  }
  std::ranges::sort(found, {}, &Range::start);
  return found;
}

}  // namespace rankbind
