#include "wireup/sockets.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "base/errors.hpp"

namespace rankbind {

namespace {

std::string numeric_address(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

}  // namespace

std::optional<Route> route_to(const std::string& host) {
  const addrinfo wanted{.ai_socktype = SOCK_DGRAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(host.c_str(), "9", &wanted, &first) != 0) return std::nullopt;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    // Connecting a datagram socket only chooses its route.
    const Fd probe(socket(entry->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sockaddr_storage own{};
    socklen_t size = sizeof own;
    auto* generic = reinterpret_cast<sockaddr*>(&own);
    if (connect(probe.get(), entry->ai_addr, entry->ai_addrlen) != 0 ||
        getsockname(probe.get(), generic, &size) != 0) {
      continue;
    }
    const std::string to = numeric_address(entry->ai_addr, entry->ai_addrlen);
    return Route{numeric_address(generic, size), to,
                 to.starts_with("127.") || to == "::1" || to == "0.0.0.0"};
  }
  return std::nullopt;
}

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
