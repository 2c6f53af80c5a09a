#include "supervise/stragglers.hpp"

#include <algorithm>

namespace rankbind {

using namespace std::chrono_literals;

void StragglerWatch::start(pid_t group, Clock::duration grace, std::function<void(bool)> on_done) {
  group_ = group;
  on_done_ = std::move(on_done);
  last_active_ = Clock::now();
  deadline_ = last_active_ + grace;
  tick_.start(1ms, [this] { look(); });
}

void StragglerWatch::look() {
  auto left = find_descendants();
  std::erase_if(left, [&](const Descendant& one) { return group_ != 0 && one.group != group_; });
  const auto now = Clock::now();
  if (left != seen_ || std::ranges::any_of(left, &Descendant::busy)) last_active_ = now;
  seen_ = std::move(left);
  if (!seen_.empty() && now < std::min(deadline_, last_active_ + 250ms)) {
    return tick_.start(10ms, [this] { look(); });
  }
  std::exchange(on_done_, nullptr)(!seen_.empty());
}

}  // namespace rankbind
