// Takes the place of pmix_server.cpp in a build without PMIx's headers.

#include "rankbind/error.hpp"
#include "wireup/pmix_server.hpp"

namespace rankbind {

bool PmixServer::is_built() { return false; }

PmixServer::PmixServer(EventLoop& loop, Job job, Handlers handlers)
    : loop_(loop), job_(std::move(job)), handlers_(std::move(handlers)) {
  throw Error("this rankbind was built without PMIx");
}

void PmixServer::connect(Environment& /*environment*/, int /*rank*/) const {}

void PmixServer::read() {}

}  // namespace rankbind
