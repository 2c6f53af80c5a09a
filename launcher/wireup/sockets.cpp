#include "wireup/sockets.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/errors.hpp"

namespace rankbind {

BoundSocket bind_free_port(Reach reach) {
  Fd bound(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_in address{.sin_family = AF_INET};
  address.sin_addr.s_addr = htonl(reach == Reach::loopback ? INADDR_LOOPBACK : INADDR_ANY);
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (!bound || bind(bound.get(), generic, size) != 0 ||
      getsockname(bound.get(), generic, &size) != 0) {
    throw_errno("cannot find a free port");
  }
  return {std::move(bound), ntohs(address.sin_port)};
}

std::string random_hex(std::size_t digits) {
  std::string text(digits, '\0');
  if (getentropy(text.data(), text.size()) != 0) throw_errno("cannot get random bytes");
  for (char& digit : text) digit = "0123456789abcdef"[digit & 0xf];
  return text;
}

}  // namespace rankbind
