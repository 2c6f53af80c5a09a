#include "lease/leases.hpp"

#include <unistd.h>

#include <chrono>

#include "base/lists.hpp"

namespace rankbind {
namespace {

// In the line's file each ticket has a stretch, in which a lock's length is a time and a pid. In a
// GPU's file it has one beyond any lease, in which a lock's length is a uid.
constexpr int waiter_pid_bits = 22;
constexpr int beat_bits = 13;
constexpr off_t line_stretch = off_t{1} << (waiter_pid_bits + beat_bits + 1);
constexpr off_t mark_stretch = off_t{1} << 33;
constexpr off_t first_mark = off_t{1} << 61;
constexpr off_t most_tickets = 1 << 26;

/// In tenths of a second, starting again every few minutes.
off_t current_beat() {
  using Tenths = std::chrono::duration<off_t, std::deci>;
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<Tenths>(now).count() % (1 << beat_bits);
}

bool is_fresh(off_t beat) {
  constexpr off_t lifetime = 10;
  return (current_beat() - beat + (1 << beat_bits)) % (1 << beat_bits) <= lifetime;
}

}  // namespace

Leases::Leases(const std::string& directory, const Words& names) : directory_(directory) {
  locks_.reserve(names.size());
  for (const auto& name : names) locks_.emplace_back(directory, name);
}

LockFile& Leases::line() {
  if (!line_) line_.emplace(directory_, "line");
  if (line_->reopen_if_removed()) leave_line();
  return *line_;
}

std::vector<LeaseHolder> Leases::waiters(int device) {
  std::vector<LeaseHolder> ahead;
  if (ticket_ == 0) return ahead;
  const LockFile::Range earlier{first_mark, ticket_.value_or(most_tickets) * mark_stretch};
  for (const auto& [start, uid] : locks_[device].file().others_locks(earlier)) {
    const off_t ticket = (start - first_mark) / mark_stretch;
    if (ticket < 0) continue;
    for (const auto& place : line().others_locks({ticket * line_stretch, 1})) {
      if (!is_fresh(place.size >> waiter_pid_bits)) continue;
      ahead.push_back(
          {static_cast<int>(place.size % (1 << waiter_pid_bits)), static_cast<unsigned>(uid - 1)});
    }
  }
  return ahead;
}

std::optional<std::vector<int>> Leases::take(const std::vector<int>& candidates, int count,
                                             bool wait_in_line) {
  std::vector<int> chosen;
  std::vector<int> newly_leased;
  for (const int device : candidates) {
    if (length(chosen) == count) break;
    const bool had = locks_[device].held();
    if (is_awaited(device) || !locks_[device].try_lease()) continue;
    chosen.push_back(device);
    if (!had) newly_leased.push_back(device);
  }
  if (length(chosen) == count) {
    leave_line();
    return chosen;
  }
  // The marks come first, or another could take what we let go.
  if (wait_in_line && length(candidates) >= count) keep_place(candidates);
  for (const int device : newly_leased) release(device);
  return std::nullopt;
}

void Leases::keep_place(const std::vector<int>& candidates) {
  const LockFile& file = line();
  const off_t size = current_beat() << waiter_pid_bits | getpid() % (1 << waiter_pid_bits);
  if (!ticket_) {
    const auto others = file.others_locks({});
    ticket_ = others.empty() ? 0 : (others.back().start / line_stretch + 1) % most_tickets;
  }
  if (!file.lock({*ticket_ * line_stretch, size})) {
    ticket_.reset();  // Another was quicker. The next try takes the next ticket.
    return;
  }
  file.unlock({*ticket_ * line_stretch + size, line_stretch - size});
  for (int device = 0; device < length(locks_); ++device) {
    const LockFile::Range mark{first_mark + *ticket_ * mark_stretch, off_t{getuid()} + 1};
    const LockFile& own = locks_[device].file();
    if (!contains(candidates, device) || !own.lock(mark)) own.unlock(mark);
  }
}

void Leases::leave_line() {
  if (!std::exchange(ticket_, std::nullopt)) return;
  for (GpuLock& lock : locks_) lock.file().unlock({first_mark, 0});
  line_->unlock({});
}

}  // namespace rankbind
