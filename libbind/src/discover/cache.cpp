#include "discover/cache.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "discover/hardware.hpp"
#include "model/queries.hpp"

namespace rankbind {
namespace {

constexpr const char* file_name = "topology";
constexpr const char* draft_name = "topology.new";

Fd open_private_directory(const std::string& path) {
  constexpr int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
  Fd directory(open(path.c_str(), flags));
  if (!directory) {
    mkdir(path.c_str(), S_IRWXU);
    directory.reset(open(path.c_str(), flags));
  }
  struct stat status {};
  const bool ours = directory && fstat(directory.get(), &status) == 0 &&
                    status.st_uid == geteuid() && (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
  return ours ? std::move(directory) : Fd();
}

/// The names in a directory of sysfs. A device that comes back gets a new inode.
std::string entries_of(const char* path) {
  std::string text;
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path), closedir);
  while (const dirent* entry = directory ? readdir(directory.get()) : nullptr) {
    text += fmt::format("{}:{} ", static_cast<const char*>(entry->d_name), entry->d_ino);
  }
  return text;
}

/// Root can correct a PCI device's NUMA node, and hwloc may then move all its neighbours. That
/// taints the kernel, so on most nodes these hundreds of files need not be read.
std::string corrected_nodes() {
  constexpr unsigned long firmware_workaround = 1 << 11;
  const auto taints = parse_integer<unsigned long>(kernel_text("/proc/sys/kernel/tainted"));
  std::string text;
  if (taints && (*taints & firmware_workaround) == 0) return text;
  for (const auto& name : list_directory("/sys/bus/pci/devices")) {
    text += kernel_text("/sys/bus/pci/devices/" + name + "/numa_node");
  }
  return text;
}

/// The kernel gives a dead container's namespace numbers to the next, which may hide other devices.
std::string mounts_in_sysfs() {
  const std::string mounts = kernel_text("/proc/self/mountinfo");
  std::string text;
  for (const auto line : split(mounts, '\n')) {
    if (line.find(" /sys") != std::string_view::npos) text += line;
  }
  return text;
}

/// Differs after a reboot or a change of hardware, and in another container. Empty if the kernel
/// gives no boot id, since a reboot would then go unseen.
std::string node_fingerprint() {
  std::string text = kernel_text("/proc/sys/kernel/random/boot_id");
  if (text.empty()) return text;
  for (const char* path : {"/sys/devices/system/cpu/online", "/sys/devices/system/node/online"}) {
    text += kernel_text(path);
  }
  for (const char* path : {"/sys/bus/pci/devices", "/sys/class/net", "/sys/class/infiniband"}) {
    text += entries_of(path);
  }
  for (const char* path : {"/proc/self/ns/mnt", "/proc/self/ns/net", "/sys/devices"}) {
    struct stat status {};
    stat(path, &status);
    text += fmt::format("{}:{} ", status.st_dev, status.st_ino);
  }
  struct sysinfo system {};
  sysinfo(&system);
  return text + mounts_in_sysfs() + corrected_nodes() +
         fmt::format("{} {}", system.totalram, hardware_reader_version());
}

/// A fast NIC whose link has slowed may no longer be a candidate.
std::string device_fingerprint(const Hardware& hardware) {
  std::string text;
  for (const Nic& nic : hardware.topology.nics) {
    if (!nic.pci || nic.kind == NicKind::ethernet) continue;
    for (const char* name : {"current_link_speed", "current_link_width"}) {
      text += kernel_text(sysfs_path(*nic.pci) + "/" + name);
    }
  }
  return text;
}

/// The file holds digests of the node's fingerprint, of its devices' and of the content, and then
/// the content.
std::string digest(std::string_view text) {
  return fmt::format("{:016x}\n", std::hash<std::string_view>()(text));
}

}  // namespace

HardwareCache::HardwareCache(const Environment& environment) {
  // hwloc's own variables change what it discovers.
  const auto steers_hwloc = [](const auto& entry) {
    return entry.first.starts_with("HWLOC_") && entry.first != "HWLOC_PLUGINS_PATH" &&
           entry.first != "HWLOC_HIDE_ERRORS";
  };
  const std::string no_cache = value_of(environment, "RANKBIND_NO_CACHE");
  if ((!no_cache.empty() && no_cache != "0") || std::ranges::any_of(environment, steers_hwloc)) {
    return;
  }
  fingerprint_ = node_fingerprint();
  if (fingerprint_.empty()) return;
  // Not in the home directory, which many nodes share.
  if (const auto runtime = lookup(environment, "XDG_RUNTIME_DIR");
      runtime && runtime->starts_with('/')) {
    directory_ = open_private_directory(*runtime + "/rankbind");
  }
  if (!directory_) {
    directory_ = open_private_directory(fmt::format("/tmp/rankbind-cache-{}", geteuid()));
  }
}

std::optional<Hardware> HardwareCache::load() const {
  const Fd file(
      openat(directory_.get(), file_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  const std::string text = read_up_to(file, std::size_t{64} << 20).value_or("");
  const std::string node = digest(fingerprint_);
  if (text.size() < 3 * node.size() || !text.starts_with(node)) return std::nullopt;
  const auto content = std::string_view(text).substr(3 * node.size());
  if (text.compare(2 * node.size(), node.size(), digest(content)) != 0) return std::nullopt;
  auto hardware = restore_hardware(content);
  if (hardware &&
      text.compare(node.size(), node.size(), digest(device_fingerprint(*hardware))) != 0) {
    hardware.reset();
  }
  return hardware;
}

// The process that is filling it may have been stopped, so the wait has an end. Those who waited
// then share the lock, and so load the cache side by side.
void HardwareCache::take_turn() const {
  int kind = LOCK_EX;
  for (int tries_left = 2000; tries_left > 0; --tries_left, kind = LOCK_SH) {
    if (flock(directory_.get(), kind | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    usleep(5000);
  }
}

void HardwareCache::store(const Hardware& hardware) const {
  if (!directory_) return;
  const std::string content = save_hardware(hardware);
  // To write past `ulimit -f` would kill the process.
  rlimit size{};
  if (getrlimit(RLIMIT_FSIZE, &size) != 0 || size.rlim_cur < 2 * content.size()) return;
  const Fd draft(openat(directory_.get(), draft_name,
                        O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                        S_IRUSR | S_IWUSR));
  if (draft && write_all(draft.get(), digest(fingerprint_) + digest(device_fingerprint(hardware)) +
                                          digest(content) + content)) {
    renameat(directory_.get(), draft_name, directory_.get(), file_name);
  }
}

Hardware read_hardware_cached(const Environment& environment) {
  const HardwareCache cache(environment);
  if (auto hardware = cache.load()) return std::move(*hardware);
  cache.take_turn();
  if (auto hardware = cache.load()) return std::move(*hardware);
  Hardware hardware = read_hardware();
  cache.store(hardware);
  return hardware;
}

}  // namespace rankbind
