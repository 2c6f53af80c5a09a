#include "os/redirect.hpp"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <span>
#include <vector>

namespace rankbind {
namespace {

using Address = ElfW(Addr);

template <typename Item>
Item* at_address(Address address) {
  return reinterpret_cast<Item*>(address);  // NOLINT(performance-no-int-to-ptr): ELF has numbers.
}

class LoadedLibrary {
 public:
  explicit LoadedLibrary(const dl_phdr_info& info) : base_(info.dlpi_addr) {
    for (const auto& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
      const Address start = base_ + segment.p_vaddr;
      if (segment.p_type == PT_GNU_RELRO) read_only_ = {start, start + segment.p_memsz};
      if (segment.p_type != PT_DYNAMIC) continue;
      for (const auto* entry = at_address<ElfW(Dyn)>(start); entry->d_tag != DT_NULL; ++entry) {
        dynamic_[entry->d_tag] = entry->d_un.d_val;
      }
    }
  }

  [[nodiscard]] std::string_view soname() const {
    return dynamic_.contains(DT_SONAME) ? text_at(dynamic_.at(DT_SONAME)) : "";
  }

  [[nodiscard]] bool redirect(std::string_view function, void* replacement) const {
    bool done = true;
    for (const auto& [start, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
      if (!dynamic_.contains(start)) continue;
      const std::span entries(table<ElfW(Rela)>(start), dynamic_.at(size) / sizeof(ElfW(Rela)));
      for (const auto& entry : entries) {
        const auto& symbol = table<ElfW(Sym)>(DT_SYMTAB)[ELF64_R_SYM(entry.r_info)];
        if (text_at(symbol.st_name) == function) done &= write(base_ + entry.r_offset, replacement);
      }
    }
    return done;
  }

 private:
  /// The dynamic linker has added the base already, unless the entries are read-only.
  template <typename Item>
  [[nodiscard]] const Item* table(int tag) const {
    const Address address = dynamic_.at(tag);
    return at_address<Item>(address < base_ ? base_ + address : address);
  }

  [[nodiscard]] std::string_view text_at(std::size_t offset) const {
    return table<char>(DT_STRTAB) + offset;
  }

  [[nodiscard]] bool write(Address slot, void* value) const {
    const Address page_size = getpagesize();
    const Address page = slot - slot % page_size;
    if (mprotect(at_address<void>(page), page_size, PROT_READ | PROT_WRITE) != 0) return false;
    *at_address<void*>(slot) = value;
    const bool was_read_only = slot >= read_only_.first && page + page_size <= read_only_.second;
    if (was_read_only) mprotect(at_address<void>(page), page_size, PROT_READ);
    return true;
  }

  Address base_;
  std::pair<Address, Address> read_only_;
  std::map<ElfW(Sxword), Address> dynamic_;
};

}  // namespace

bool redirect_calls(std::string_view prefix, std::string_view function, void* replacement) {
  struct Search {
    std::string_view prefix;
    std::vector<LoadedLibrary> found;
  } search{prefix};
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t /*size*/, void* data) {
        auto& [wanted, found] = *static_cast<Search*>(data);
        if (LoadedLibrary library(*info); library.soname().starts_with(wanted)) {
          found.push_back(std::move(library));
        }
        return 0;
      },
      &search);
  return std::ranges::all_of(search.found,
                             [&](const auto& one) { return one.redirect(function, replacement); });
}

}  // namespace rankbind
