#pragma once

namespace rankbind {

/// What a rank has told the launcher, in either protocol.
struct MpiEvent {
  enum class Kind { init, finalize, abort };

  Kind kind = Kind::init;
  int rank = 0;
  /// The code given to MPI_Abort.
  int code = 0;

  bool operator==(const MpiEvent&) const = default;
};

}  // namespace rankbind
