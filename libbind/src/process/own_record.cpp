#include "process/own_record.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "os/files.hpp"

// The record has the form of /proc/PID/environ, with one more entry at its start.
namespace rankbind {
namespace {

constexpr const char* record_name = "rankbind-binding";
constexpr const char* bytes_entry = "RANKBIND_KIB_BEFORE";

ino_t inode_of(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

}  // namespace

void publish_own_record() {
  static int descriptor = -1;
  static ino_t inode = 0;
  // The program may have closed it, and have another file under its number.
  if (descriptor >= 0 && inode_of(descriptor) == inode) close(descriptor);
  descriptor = memfd_create(record_name, MFD_CLOEXEC);
  if (descriptor < 0) return;
  inode = inode_of(descriptor);

  const std::string status = kernel_text("/proc/self/status");
  const auto size = find_field(status, "RssAnon", ':').value_or("0");
  std::string text = fmt::format("{}={}", bytes_entry, size.substr(0, size.find(' '))) + '\0';
  write_all(descriptor, text + environment_block(current_environment()));
}

std::optional<OwnRecord> read_own_record(const std::string& link, std::string_view target) {
  constexpr std::size_t limit = 16 << 20;
  if (target != fmt::format("/memfd:{} (deleted)", record_name)) return std::nullopt;
  const auto text = read_up_to(Fd(open(link.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)), limit);
  Environment environment = parse_environment(text.value_or(""));
  const auto kibibytes = parse_integer<std::uint64_t>(value_of(environment, bytes_entry));
  if (!kibibytes) return std::nullopt;
  return OwnRecord{std::move(environment), *kibibytes << 10};
}

}  // namespace rankbind
