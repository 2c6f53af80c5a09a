#include "os/kernel.hpp"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <future>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "os/files.hpp"

namespace rankbind::kernel {
namespace {

constexpr int max_cpus = 8192;  // cpu_set_t stops at 1,024.
constexpr int max_nodes = 1024;
constexpr int preferred_many = 5;  // MPOL_PREFERRED_MANY, from Linux 5.15.
constexpr int mode_flags = 7 << 13;

/// An IdSet as the kernel takes it.
class Mask {
 public:
  explicit Mask(int bits, const IdSet& set = {}) : words_(bits / word_bits) {
    for (const int id : set.ids()) {
      if (id < bits) words_[id / word_bits] |= 1UL << (id % word_bits);
    }
  }

  unsigned long* words() { return words_.data(); }
  cpu_set_t* cpus() { return reinterpret_cast<cpu_set_t*>(words_.data()); }
  [[nodiscard]] std::size_t bytes() const { return words_.size() * sizeof(unsigned long); }
  std::vector<unsigned long> release() && { return std::move(words_); }
  void fill() { words_.assign(words_.size(), ~0UL); }

  [[nodiscard]] IdSet set() const {
    IdSet set;
    for (int base = 0; const unsigned long word : words_) {
      for (int bit = 0; bit < word_bits && word >> bit != 0; ++bit) {
        if ((word >> bit & 1) != 0) set.insert(base + bit);
      }
      base += word_bits;
    }
    return set;
  }

 private:
  static constexpr int word_bits = sizeof(unsigned long) * CHAR_BIT;
  std::vector<unsigned long> words_;
};

// glibc has no functions for the NUMA calls. libnuma has, but it surveys every node when it loads,
// and its licence would restrict a program that holds a static copy.
constexpr unsigned long node_mask_bits =
    max_nodes + 1;  // The kernel takes one less than it is told.

bool get_mempolicy(int& mode, Mask& nodes) {
  return syscall(SYS_get_mempolicy, &mode, nodes.words(), node_mask_bits, nullptr, 0UL) == 0;
}

bool set_mempolicy(int mode, const NodeSet& nodes) {
  return syscall(SYS_set_mempolicy, mode, Mask(max_nodes, nodes).words(), node_mask_bits) == 0;
}

/// Runs `probe` on a thread of its own, whose binding may change without harm.
template <typename Probe>
auto on_scratch_thread(Probe probe) {
  pid_t thread = 0;
  auto result = std::async(std::launch::async, [&] {
                  thread = thread_id();
                  return probe();
                }).get();
  // The kernel lists the thread for a moment after the join. Wait until it is gone, or `bind` would
  // warn of it as one of the program's threads.
  for (int tries = 0; tries < 1000 && syscall(SYS_tgkill, getpid(), thread, 0) == 0; ++tries) {
    usleep(10);
  }
  return result;
}

bool forbidden(int error) { return error == EPERM || error == EACCES || error == ENOSYS; }

int mode_number(const NumaPolicy& policy) {
  switch (policy.mode) {
    case NumaPolicy::Mode::preferred:
      return policy.nodes.size() > 1 ? preferred_many : MPOL_PREFERRED;
    case NumaPolicy::Mode::strict: return MPOL_BIND;
    case NumaPolicy::Mode::interleave: return MPOL_INTERLEAVE;
    default: return MPOL_DEFAULT;
  }
}

NumaPolicy::Mode mode_of(int number, const NodeSet& nodes) {
  if (nodes.empty()) return NumaPolicy::Mode::local;
  switch (number & ~mode_flags) {
    case MPOL_PREFERRED:
    case preferred_many: return NumaPolicy::Mode::preferred;
    case MPOL_BIND: return NumaPolicy::Mode::strict;
    case MPOL_INTERLEAVE: return NumaPolicy::Mode::interleave;
    default: return NumaPolicy::Mode::other;
  }
}

/// Version 2 has "QUOTA PERIOD" in one file, and version 1 a file for each.
std::optional<double> quota_in(const std::string& directory, bool is_version_2) {
  std::string text = kernel_text(directory + (is_version_2 ? "/cpu.max" : "/cpu.cfs_quota_us"));
  const auto quota = parse_integer<long long>(text.substr(0, text.find(' '))).value_or(0);
  if (quota <= 0) return std::nullopt;
  text = is_version_2 ? text.substr(text.find(' ') + 1)
                      : kernel_text(directory + "/cpu.cfs_period_us");
  const auto period = parse_integer<long long>(text).value_or(0);
  if (period <= 0) return std::nullopt;
  return static_cast<double>(quota) / static_cast<double>(period);
}

/// Calls `visit(directory, is_version_2)` for each of this process's cgroups of one controller, as
/// an ancestor's limit holds too. A container may be shown its own group as the root, whatever the
/// path says, so the walk goes on past groups that are not there.
template <typename Visit>
void for_each_cgroup(std::string_view controller, Visit visit) {
  const std::string groups = kernel_text("/proc/self/cgroup");
  for (const auto line : split(groups, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() < 3) continue;
    const bool is_version_2 = fields[1].empty();
    if (!is_version_2 && !contains(split(fields[1], ','), controller)) continue;
    const auto root =
        is_version_2 ? "/sys/fs/cgroup" : fmt::format("/sys/fs/cgroup/{}", controller);
    for (auto path = line.substr(line.find(':', line.find(':') + 1) + 1);;) {
      if (path.ends_with('/')) path.remove_suffix(1);
      visit(root + std::string(path), is_version_2);
      if (!path.starts_with('/')) break;
      path = path.substr(0, path.rfind('/'));
    }
  }
}

/// The number at the start of a field in a kernel file, or 0.
std::uint64_t number_field(const std::string& path, std::string_view key, char separator) {
  const std::string text = kernel_text(path);
  const auto value = find_field(text, key, separator).value_or("");
  return parse_integer<std::uint64_t>(value.substr(0, value.find(' '))).value_or(0);
}

}  // namespace

std::optional<double> cpu_quota() {
  std::optional<double> least;
  for_each_cgroup("cpu", [&](const std::string& directory, bool is_version_2) {
    const auto quota = quota_in(directory, is_version_2);
    if (quota && (!least || quota < least)) least = quota;
  });
  return least;
}

std::uint64_t memory_headroom() {
  std::uint64_t room = number_field("/proc/meminfo", "MemAvailable", ':') << 10;
  const auto limit_to = [&](std::optional<std::uint64_t> limit, std::uint64_t used) {
    if (limit) room = std::min(room, *limit - std::min(*limit, used));
  };
  for_each_cgroup("memory", [&](const std::string& directory, bool is_version_2) {
    // The kernel gives page cache back, so only what it cannot is counted as used.
    const std::string statistics = directory + "/memory.stat";
    const auto used = number_field(statistics, is_version_2 ? "anon" : "total_rss", ' ') +
                      number_field(statistics, is_version_2 ? "shmem" : "total_shmem", ' ');
    for (const char* name : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
      limit_to(parse_integer<std::uint64_t>(kernel_text(directory + name)), used);
    }
  });
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) {
      limit_to(limit.rlim_cur, number_field("/proc/self/status", "VmSize", ':') << 10);
    }
  }
  return room;
}

std::optional<std::vector<int>> nodes_of_pages(std::span<std::byte> memory, std::size_t stride) {
  std::vector<void*> pages;
  for (std::size_t at = 0; at < memory.size(); at += stride) pages.push_back(&memory[at]);
  std::vector<int> nodes(pages.size());
  if (syscall(SYS_move_pages, 0, pages.size(), pages.data(), nullptr, nodes.data(), 0) != 0) {
    return std::nullopt;
  }
  return nodes;
}

pid_t thread_id() { return static_cast<pid_t>(syscall(SYS_gettid)); }

bool has_numa() {
  int mode = 0;
  return syscall(SYS_get_mempolicy, &mode, nullptr, 0UL, nullptr, 0UL) == 0 || errno != ENOSYS ||
         online_nodes().size() > 1;
}

bool applies_affinity() {
  static const bool is_gvisor = [] {
    utsname system{};
    uname(&system);
    return std::string_view(system.version) == "#1 SMP Sun Jan 10 15:06:54 PST 2016" ||
           std::string_view(system.release).ends_with("gvisor");
  }();
  return !is_gvisor;
}

CpuSet online_cpus() {
  const auto list = read_kernel_file("/sys/devices/system/cpu/online");
  return list ? CpuSet::parse(*list) : allowed_cpus();
}

NodeSet online_nodes() {
  return NodeSet::parse(read_kernel_file("/sys/devices/system/node/online").value_or("0"));
}

// The cgroup's files may not be mounted, but the kernel trims a request for every CPU to them.
CpuSet allowed_cpus() {
  const auto online = read_kernel_file("/sys/devices/system/cpu/online");
  if (CpuSet own = affinity(); online && own.includes(CpuSet::parse(*online))) return own;
  return on_scratch_thread([] {
    Mask everything(max_cpus);
    everything.fill();
    sched_setaffinity(0, everything.bytes(), everything.cpus());
    return affinity();
  });
}

NodeSet allowed_nodes() {
  const std::string status = kernel_text("/proc/self/status");
  const auto list = find_field(status, "Mems_allowed_list", ':');
  return list ? NodeSet::parse(*list) : online_nodes();
}

CpuSet affinity(pid_t thread) {
  Mask mask(max_cpus);
  if (sched_getaffinity(thread, mask.bytes(), mask.cpus()) != 0 && errno != ESRCH) {
    throw_errno("cannot read the CPU affinity");
  }
  return mask.set();
}

void set_affinity(const CpuSet& cpus, pid_t thread) {
  if (PreparedAffinity(cpus).give_to(thread)) return;
  const int number = errno;
  throw SystemError(number, "cannot bind to CPUs " + cpus.str());
}

PreparedAffinity::PreparedAffinity(const CpuSet& cpus) : words_(Mask(max_cpus, cpus).release()) {}

bool PreparedAffinity::give_to(pid_t thread) const noexcept {
  return sched_setaffinity(thread, words_.size() * sizeof(unsigned long),
                           reinterpret_cast<const cpu_set_t*>(words_.data())) == 0;
}

std::optional<NumaPolicy> memory_policy() {
  int number = 0;
  Mask mask(max_nodes);
  if (!get_mempolicy(number, mask)) {
    if (forbidden(errno)) return std::nullopt;
    throw_errno("cannot read the memory policy");
  }
  return NumaPolicy{mode_of(number, mask.set()), mask.set()};
}

bool set_memory_policy(const NumaPolicy& policy) {
  const int number = mode_number(policy);
  if (set_mempolicy(number, number == MPOL_DEFAULT ? NodeSet() : policy.nodes)) return true;
  const int error = errno;
  if (forbidden(error) || (error == EINVAL && number == preferred_many)) return false;
  throw SystemError(error, "cannot set the memory policy to " + policy.str());
}

SavedPolicy::SavedPolicy() {
  Mask mask(max_nodes);
  if (int mode = 0; get_mempolicy(mode, mask)) {
    mode_ = mode;
  }
  nodes_ = mask.set();
}

// It fails only if the cpuset no longer holds those nodes, and then there is nothing to go back to.
SavedPolicy::~SavedPolicy() {
  if (mode_) set_mempolicy(*mode_, nodes_);
}

void move_pages(pid_t pid, const NodeSet& from, const NodeSet& to) {
  if (syscall(SYS_migrate_pages, pid, node_mask_bits, Mask(max_nodes, from).words(),
              Mask(max_nodes, to).words()) < 0 &&
      errno != ESRCH && errno != EINVAL) {  // It has ended, or is a zombie.
    throw_errno("cannot move its pages");
  }
}

bool supports(const NumaPolicy& policy) {
  const SavedPolicy before;
  return before.known() && set_memory_policy(policy);
}

}  // namespace rankbind::kernel
