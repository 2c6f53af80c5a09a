#include "wireup/mpi_library.hpp"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "os/files.hpp"

namespace rankbind {
namespace {

/// As many of `count` items at `offset` as the file has.
template <typename Item>
std::vector<Item> read_items(const Fd& file, std::size_t offset, std::size_t count) {
  std::vector<Item> items(std::min<std::size_t>(count, 4096));
  const ssize_t bytes =
      pread(file.get(), items.data(), items.size() * sizeof(Item), static_cast<off_t>(offset));
  items.resize(std::max<ssize_t>(bytes, 0) / sizeof(Item));
  return items;
}

std::vector<std::string> needed_libraries(const std::string& program) {
  const Fd file(open(program.c_str(), O_RDONLY | O_CLOEXEC));
  const auto header = read_items<ElfW(Ehdr)>(file, 0, 1);
  if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) != 0) return {};
  const auto segments = read_items<ElfW(Phdr)>(file, header[0].e_phoff, header[0].e_phnum);
  const auto dynamic = std::ranges::find(segments, ElfW(Word){PT_DYNAMIC}, &ElfW(Phdr)::p_type);
  if (dynamic == segments.end()) return {};
  const auto entries =
      read_items<ElfW(Dyn)>(file, dynamic->p_offset, dynamic->p_filesz / sizeof(ElfW(Dyn)));

  std::size_t strings = 0;
  for (const auto& entry : entries) {
    for (const auto& segment : segments) {
      const auto within = entry.d_un.d_ptr - segment.p_vaddr;
      if (entry.d_tag == DT_STRTAB && segment.p_type == PT_LOAD && within < segment.p_filesz) {
        strings = segment.p_offset + within;
      }
    }
  }
  std::vector<std::string> names;
  for (const auto& entry : entries) {
    if (entry.d_tag != DT_NEEDED) continue;
    const auto name = read_items<char>(file, strings + entry.d_un.d_val, NAME_MAX);
    names.emplace_back(name.begin(), std::ranges::find(name, '\0'));
  }
  return names;
}

/// Cray names its libraries for the compiler, as in libmpi_gnu_123.so.12.
bool is_crays(std::string_view library) {
  for (const char* stem : {"libmpi_", "libmpifort_", "libmpich_"}) {
    for (const char* compiler : {"cray", "gnu", "intel", "nvidia", "amd", "aocc", "gtl_"}) {
      if (library.starts_with(std::string(stem) + compiler)) return true;
    }
  }
  return false;
}

MpiFamily linked_by(const std::string& program) {
  const Words libraries = needed_libraries(program);
  if (std::ranges::any_of(libraries, is_crays)) return MpiFamily::cray;
  for (const auto& name : libraries) {
    if (name.starts_with("libmpich") || name.starts_with("libmpifort.") || name == "libmpi.so.12") {
      return MpiFamily::mpich;
    }
    if (name.starts_with("libmpi.so.") || name.starts_with("libmpi_mpifh.")) {
      return MpiFamily::open_mpi;
    }
  }
  return MpiFamily::unknown;
}

}  // namespace

MpiFamily linked_mpi(const std::vector<std::string>& command, const Environment& environment) {
  constexpr std::size_t words_to_try = 16;
  for (std::size_t i = 0; i < std::min(command.size(), words_to_try); ++i) {
    const auto has = [&](const char* text) { return command[i].find(text) != std::string::npos; };
    // What follows another launcher is that launcher's job.
    if (has("mpirun") || has("mpiexec") || command[i].ends_with("rankbind")) break;
    const bool is_program = i == 0 || has("/");
    const auto path = is_program ? search_path(command[i], environment) : std::nullopt;
    if (const auto family = path ? linked_by(*path) : MpiFamily::unknown;
        family != MpiFamily::unknown) {
      return family;
    }
  }
  return MpiFamily::unknown;
}

MpiFamily linked_mpi(const std::vector<Program>& programs, const Environment& environment) {
  for (const Program& program : programs) {
    const MpiFamily family = linked_mpi(program.command, environment);
    if (family != MpiFamily::unknown) return family;
  }
  return MpiFamily::unknown;
}

}  // namespace rankbind
