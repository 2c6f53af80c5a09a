#pragma once

#include <compare>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "rankbind/export.h"

namespace rankbind {

/// A set of small non-negative numbers, written as the kernel writes them: "0-19,40-59".
class RANKBIND_API IdSet {
 public:
  /// The largest member. Linux supports 8,192 CPUs.
  static constexpr int max_id = 65535;

  IdSet() = default;
  IdSet(std::initializer_list<int> ids);
  explicit IdSet(const std::vector<int>& ids);

  /// `first` to `last`, both included.
  static IdSet range(int first, int last);
  /// Reads a list. Blanks around numbers are ignored. Throws InputError if it is malformed.
  static IdSet parse(std::string_view list);

  void insert(int id);

  [[nodiscard]] bool empty() const { return words_.empty(); }
  [[nodiscard]] int size() const;
  /// The smallest member, or -1.
  [[nodiscard]] int first() const;
  [[nodiscard]] bool contains(int id) const;
  [[nodiscard]] bool includes(const IdSet& subset) const;
  [[nodiscard]] bool intersects(const IdSet& other) const;
  /// The members, in ascending order.
  [[nodiscard]] std::vector<int> ids() const;
  [[nodiscard]] std::string str() const;

  IdSet& operator|=(const IdSet& other);
  IdSet& operator&=(const IdSet& other);
  IdSet& operator-=(const IdSet& other);
  friend IdSet operator|(IdSet left, const IdSet& right) { return left |= right; }
  friend IdSet operator&(IdSet left, const IdSet& right) { return left &= right; }
  friend IdSet operator-(IdSet left, const IdSet& right) { return left -= right; }

  /// An arbitrary total order, so that sets can be map keys.
  auto operator<=>(const IdSet&) const =
      default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 errs.

 private:
  void drop_empty_words();

  std::vector<std::uint64_t> words_;  // Never ends in zero, so equal sets have equal words.
};

/// Hardware threads, by the kernel's numbers (not hwloc's logical ones).
using CpuSet = IdSet;
/// NUMA nodes, by the kernel's numbers.
using NodeSet = IdSet;

}  // namespace rankbind
