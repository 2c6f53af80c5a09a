#include "lease/gpu_lock.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "os/processes.hpp"

namespace rankbind {
namespace {

// A lease is a lock on the bytes from 0, whose length encodes the holder's uid and pid. A claim on
// the next turn is a lock that starts beyond any lease, and whose length is the waiter's pid.
constexpr int pid_bits = 24;
constexpr off_t turn_byte = off_t{1} << 60;

bool set_lock(const Fd& file, short type, off_t start, off_t size) {
  struct flock range {
    .l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = size
  };
  if (fcntl(file.get(), F_OFD_SETLK, &range) == 0) return true;
  if (errno != EAGAIN && errno != EACCES) throw_errno("cannot lock a GPU's lease file");
  return false;
}

/// The length of another party's lock on the byte at `start`.
std::optional<off_t> others_lock(const Fd& file, off_t start) {
  struct flock range {
    .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = 1
  };
  if (fcntl(file.get(), F_OFD_GETLK, &range) != 0) throw_errno("cannot test a GPU's lease file");
  return range.l_type != F_UNLCK ? std::optional(range.l_len) : std::nullopt;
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

GpuLock::GpuLock(const std::string& directory, const std::string& name)
    : directory_(directory), name_(name), owner_(getpid()) {
  open_file();
}

GpuLock::~GpuLock() {
  struct flock everything {
    .l_type = F_UNLCK, .l_whence = SEEK_SET
  };
  if (file_ && getpid() == owner_) fcntl(file_.get(), F_OFD_SETLK, &everything);
}

void GpuLock::open_file() {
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

void GpuLock::reopen_if_removed() {
  struct stat status {};
  if (held_ || fstat(file_.get(), &status) != 0 || status.st_nlink > 0) return;
  has_turn_ = false;
  open_file();
}

bool GpuLock::try_lease() {
  reopen_if_removed();
  if (!held_) held_ = set_lock(file_, F_WRLCK, 0, off_t{getuid()} << pid_bits | getpid());
  return held_;
}

void GpuLock::release() {
  if (std::exchange(held_, false)) set_lock(file_, F_UNLCK, 0, turn_byte);
}

std::optional<LeaseHolder> GpuLock::other_holder() {
  reopen_if_removed();
  const auto size = others_lock(file_, 0);
  if (!size) return std::nullopt;
  return LeaseHolder{static_cast<int>(*size & ((1 << pid_bits) - 1)),
                     static_cast<unsigned>(*size >> pid_bits)};
}

bool GpuLock::try_claim_next_turn() {
  return has_turn_ = set_lock(file_, F_WRLCK, turn_byte, getpid());
}

void GpuLock::give_up_turn() {
  if (std::exchange(has_turn_, false)) set_lock(file_, F_UNLCK, turn_byte, 0);
}

bool GpuLock::next_turn_is_anothers() {
  const auto pid = others_lock(file_, turn_byte);
  // A stopped waiter loses its turn, so that one user's Ctrl-Z does not keep GPUs idle for
  // everyone.
  return pid && process_status(static_cast<pid_t>(*pid)).value_or(ProcessStatus{}).state != 'T';
}

std::optional<std::vector<int>> lease_all(const std::vector<GpuLock*>& locks, int count,
                                          bool wait_in_line) {
  std::vector<int> chosen;
  std::vector<GpuLock*> newly_leased;
  for (int place = 0; place < length(locks) && length(chosen) < count; ++place) {
    GpuLock& lock = *locks[place];
    const bool had = lock.held();
    if (lock.next_turn_is_anothers() || !lock.try_lease()) continue;
    chosen.push_back(place);
    if (!had) newly_leased.push_back(&lock);
  }
  const bool enough = length(chosen) == count;
  if (!enough) std::ranges::for_each(newly_leased, &GpuLock::release);

  // Turns, too, are all or none, so two parties never each wait for what the other has claimed.
  std::vector<GpuLock*> turns;
  if (!enough && wait_in_line) {
    for (const int place : chosen) {
      if (locks[place]->try_claim_next_turn()) turns.push_back(locks[place]);
    }
    for (GpuLock* lock : locks) {
      if (length(turns) < count && !contains(turns, lock) && lock->try_claim_next_turn()) {
        turns.push_back(lock);
      }
    }
  }
  for (GpuLock* lock : locks) {
    if (length(turns) < count || !contains(turns, lock)) lock->give_up_turn();
  }
  return enough ? std::optional(chosen) : std::nullopt;
}

}  // namespace rankbind
