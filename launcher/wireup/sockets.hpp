#pragma once

#include "os/files.hpp"

namespace rankbind {

/// A TCP socket that is bound to a port of the kernel's choice.
struct BoundSocket {
  Fd socket;
  int port = 0;
};

enum class Reach { loopback, all_interfaces };

/// It does not block. Throws SystemError.
BoundSocket bind_free_port(Reach reach);

/// Random hexadecimal digits, fit for a secret.
std::string random_hex(std::size_t digits);

}  // namespace rankbind
