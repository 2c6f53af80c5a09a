#include "os/processes.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <memory>

#include "base/environment.hpp"
#include "base/lists.hpp"
#include "os/files.hpp"
#include "os/kernel.hpp"

namespace rankbind {

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    add_entry(environment, *entry);
  }
  return environment;
}

std::string process_file(pid_t pid, const char* name) {
  return kernel_text(fmt::format("/proc/{}/{}", pid, name));
}

std::string command_output(const Words& command) {
  constexpr std::size_t limit = std::size_t{256} << 20;
  const std::string line = "exec 2>&1 </dev/null; exec " + shell_line(command);
  const std::unique_ptr<FILE, int (*)(FILE*)> pipe(popen(line.c_str(), "re"), pclose);
  if (!pipe) return "";
  return read_up_to(Fd(fcntl(fileno(pipe.get()), F_DUPFD_CLOEXEC, 0)), limit).value_or("");
}

std::optional<ProcessStatus> process_status(pid_t pid) {
  const std::string text = process_file(pid, "stat");
  // The name may hold anything, parentheses too.
  const auto open = text.find('(');
  const auto close = text.rfind(')');
  if (open == std::string::npos || close == std::string::npos) return std::nullopt;
  const auto fields = split(trim(std::string_view(text).substr(close + 1)), ' ');
  if (fields.size() < 15) return std::nullopt;
  ProcessStatus status{text.substr(open + 1, close - open - 1), fields[0].front(),
                       parse_integer(fields[1]).value_or(0), parse_integer(fields[2]).value_or(0)};
  for (const int time : {11, 12, 13, 14}) {
    status.cpu_ticks += parse_integer<long long>(fields[time]).value_or(0);
  }
  return status;
}

Processes all_processes() {
  Processes processes;
  for (const pid_t pid : list_numbers("/proc")) {
    if (auto status = process_status(pid)) processes.emplace(pid, std::move(*status));
  }
  return processes;
}

std::vector<pid_t> family_of(const Processes& processes, pid_t pid,
                             const std::vector<pid_t>& others) {
  std::multimap<pid_t, pid_t> children;
  for (const auto& [child, status] : processes) {
    if (child != pid && !contains(others, child)) children.emplace(status.parent, child);
  }
  std::vector<pid_t> family{pid};
  for (std::size_t next = 0; next < family.size(); ++next) {
    const auto [first, last] = children.equal_range(family[next]);
    for (auto child = first; child != last; ++child) family.push_back(child->second);
  }
  return family;
}

std::vector<Ancestor> read_ancestors() { return read_lineage(getppid()); }

std::vector<Ancestor> read_lineage(pid_t parent,
                                   const std::function<bool(const Ancestor&)>& is_last) {
  std::vector<Ancestor> ancestors;
  for (pid_t pid = parent; pid > 0;) {
    // /proc mounted with hidepid hides other users' processes, but not their affinity.
    const auto status = process_status(pid).value_or(ProcessStatus{});
    Ancestor& ancestor = ancestors.emplace_back();
    ancestor.pid = pid;
    ancestor.name = status.name;
    ancestor.environment = parse_environment(process_file(pid, "environ"));
    const std::string command = process_file(pid, "cmdline");
    for (const auto word : split(command, '\0')) ancestor.arguments.emplace_back(word);
    ancestor.cpus = kernel::affinity(pid);
    pid = is_last && is_last(ancestor) ? 0 : status.parent;
  }
  return ancestors;
}

}  // namespace rankbind
