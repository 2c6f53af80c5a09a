#include "lease/gpu_lock.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>

#include "base/text.hpp"

namespace rankbind {
namespace {

// A lease is a lock on the bytes from 0, whose length encodes the holder's uid and pid.
constexpr int pid_bits = 24;
constexpr off_t end_of_leases = off_t{1} << 60;

Fd new_socket() { return Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)); }

/// Calls bind or connect with an abstract name.
int with_name(int (*call)(int, const sockaddr*, socklen_t), const Fd& socket,
              const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const auto size = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + 1 + size);
}

}  // namespace

GpuLock::GpuLock(const std::string& directory, const std::string& name)
    : file_(directory, name), owner_(getpid()) {
  std::error_code ignored;
  const std::string path = std::filesystem::weakly_canonical(directory, ignored) / name;
  socket_name_ = fmt::format("rankbind-lease-{:x}", std::hash<std::string>()(path));
}

GpuLock::~GpuLock() {
  if (socket_ && getpid() == owner_) release();
}

const LockFile& GpuLock::file() {
  if (!held_) file_.reopen_if_removed();
  return file_;
}

bool GpuLock::try_lease() {
  if (held_ || !file().lock({0, off_t{getuid()} << pid_bits | getpid()})) return held_;
  held_ = true;
  socket_ = new_socket();
  if (with_name(::bind, socket_, socket_name_) == 0 && listen(socket_.get(), SOMAXCONN) == 0) {
    return true;
  }
  // A sandbox may have no such sockets, or an earlier holder's forked child the name alone.
  if (listener()) release();
  return held_;
}

void GpuLock::release() {
  if (!std::exchange(held_, false)) return;
  shutdown(socket_.get(), SHUT_RDWR);  // This also ends it for a forked child.
  socket_.reset();
  file_.unlock({0, end_of_leases});
}

std::optional<LeaseHolder> GpuLock::listener() const {
  const Fd probe = new_socket();
  // Nobody accepts, so in the end its backlog is full. It is there, but no longer says who it is.
  if (with_name(::connect, probe, socket_name_) != 0) {
    return errno == EAGAIN ? std::optional(LeaseHolder{}) : std::nullopt;
  }
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(probe.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return LeaseHolder{peer.pid, peer.uid};
}

std::optional<LeaseHolder> GpuLock::other_holder() {
  if (held_) return std::nullopt;
  const auto locks = file().others_locks({0, 1});
  if (locks.empty()) return listener();
  return LeaseHolder{static_cast<int>(locks[0].size & ((1 << pid_bits) - 1)),
                     static_cast<unsigned>(locks[0].size >> pid_bits)};
}

}  // namespace rankbind
