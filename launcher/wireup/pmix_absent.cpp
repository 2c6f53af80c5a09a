// Takes the place of pmix_server.cpp in a build without PMIx's headers.

#include "rankbind/error.hpp"
#include "wireup/pmix_server.hpp"

namespace rankbind {

bool PmixServer::is_built() { return false; }

PmixServer::PmixServer(EventLoop& /*loop*/, std::span<const RankPlan> /*ranks*/,
                       std::span<const int> /*programs*/, const HwlocTree& /*tree*/,
                       const std::string& /*scratch*/, EventHandler on_event)
    : on_event_(std::move(on_event)) {
  throw Error("this rankbind was built without PMIx");
}

void PmixServer::connect(Environment& /*environment*/, int /*rank*/) const {}

void PmixServer::read() {}

}  // namespace rankbind
