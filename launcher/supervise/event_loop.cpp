#include "supervise/event_loop.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>

#include "base/errors.hpp"

namespace rankbind {

EventLoop::EventLoop() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) throw_errno("cannot create the event loop");
}

void EventLoop::on_readable(int descriptor, Handler handler) {
  watch(descriptor, EPOLLIN, std::move(handler));
}

void EventLoop::on_writable(int descriptor, Handler handler) {
  watch(descriptor, EPOLLOUT, std::move(handler));
}

void EventLoop::watch(int descriptor, std::uint32_t events, Handler handler) {
  epoll_event event{events, {.fd = descriptor}};
  const int operation = handlers_.contains(descriptor) ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
  if (epoll_ctl(epoll_.get(), operation, descriptor, &event) != 0) {
    throw_errno("cannot watch a descriptor");
  }
  handlers_[descriptor] = std::make_shared<Handler>(std::move(handler));
}

void EventLoop::forget(int descriptor) {
  if (handlers_.erase(descriptor) > 0) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
}

void EventLoop::turn(bool wait) {
  using std::chrono::milliseconds;
  int timeout = wait ? -1 : 0;
  if (wait && !deadlines_.empty()) {
    const auto left = std::chrono::ceil<milliseconds>(deadlines_.begin()->first - Clock::now());
    timeout = static_cast<int>(std::clamp<milliseconds::rep>(left.count(), 0, 3'600'000));
  }
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout);
  if (count < 0 && errno != EINTR) throw_errno("cannot wait for events");

  for (int i = 0; i < count; ++i) {
    const auto found = handlers_.find(events[i].data.fd);
    if (found == handlers_.end()) continue;
    const auto handler = found->second;  // Keeps it alive if it forgets itself.
    (*handler)();
  }
  const auto now = Clock::now();
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    const Handler handler = std::exchange(deadlines_.begin()->second->handler_, nullptr);
    deadlines_.erase(deadlines_.begin());
    handler();
  }
}

void EventLoop::postpone_timers(Clock::duration delay) {
  for (const auto& [deadline, timer] : std::exchange(deadlines_, {})) {
    timer->deadline_ = deadlines_.emplace(deadline + delay, timer);
  }
}

void Timer::start(Clock::duration delay, EventLoop::Handler handler) {
  stop();
  handler_ = std::move(handler);
  deadline_ = loop_.deadlines_.emplace(Clock::now() + delay, this);
}

void Timer::stop() {
  if (std::exchange(handler_, nullptr) != nullptr) loop_.deadlines_.erase(deadline_);
}

}  // namespace rankbind
