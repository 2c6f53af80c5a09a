#include "supervise/descendants.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "os/files.hpp"
#include "os/processes.hpp"

namespace rankbind {

std::vector<Descendant> find_descendants() {
  const Processes processes = all_processes();
  std::vector<Descendant> found;
  for (const pid_t pid : family_of(processes, getpid())) {
    if (pid == getpid()) continue;
    const ProcessStatus& status = processes.at(pid);
    found.push_back({pid, status.parent, status.group, status.state == 'R' || status.state == 'D'});
  }
  return found;
}

std::optional<int> count_children() {
  const auto list = read_kernel_file("/proc/thread-self/children");
  return list ? std::optional(length(split(trim(*list), ' '))) : std::nullopt;
}

void kill_descendants() {
  for (;;) {
    pid_t reaped = 0;
    while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) continue;
    if (reaped < 0) return;
    // One that we may not signal, such as a command under sudo, would keep us here for ever.
    bool any = false;
    for (const auto& process : find_descendants()) {
      const auto status = process_status(process.pid);
      const bool others_zombie = status && status->state == 'Z' && status->parent != getpid();
      any |= kill(process.pid, SIGKILL) == 0 && !others_zombie;
    }
    if (!any) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace rankbind
