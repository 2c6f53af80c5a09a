#pragma once

#include <stdexcept>

#include "rankbind/export.h"

namespace rankbind {

/// The base of everything that the library throws. The message names the cause.
class RANKBIND_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What the caller supplied is wrong: an argument, an environment variable or a file.
class RANKBIND_API InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace rankbind
