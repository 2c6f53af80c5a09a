#pragma once

#include "model/launchers.hpp"

namespace rankbind {

/// A launcher ends a job as soon as one rank fails. A rank that has said its piece and is about to
/// fail calls this, to let the others say theirs. It returns within ten seconds.
void let_peers_report(const Membership& member);

}  // namespace rankbind
