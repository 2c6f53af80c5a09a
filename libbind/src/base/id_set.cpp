#include "rankbind/id_set.hpp"

#include <algorithm>
#include <bit>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace rankbind {
namespace {

constexpr int word_bits = 64;

std::uint64_t bit(int id) { return std::uint64_t{1} << (id % word_bits); }

}  // namespace

IdSet::IdSet(std::initializer_list<int> ids) {
  for (const int id : ids) insert(id);
}

IdSet::IdSet(const std::vector<int>& ids) {
  for (const int id : ids) insert(id);
}

IdSet IdSet::range(int first, int last) {
  IdSet set;
  for (int id = first; id <= last; ++id) set.insert(id);
  return set;
}

IdSet IdSet::parse(std::string_view list) {
  IdSet set;
  for (const auto part : split(list, ',')) {
    const auto dash = part.find('-');
    const auto first = parse_integer(part.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_integer(part.substr(dash + 1));
    if (!first || !last || *first > *last) {
      reject("{} is not a list such as 0-3,8: {} is neither a number nor a rising range",
             quote(list), quote(part));
    }
    if (*last > max_id) reject("{} goes past the limit of {}", quote(part), max_id);
    set.words_.resize(std::max<std::size_t>(set.words_.size(), *last / word_bits + 1));
    for (int id = *first; id <= *last;) {
      const bool whole_word = id % word_bits == 0 && *last - id >= word_bits - 1;
      set.words_[id / word_bits] |= whole_word ? ~std::uint64_t{0} : bit(id);
      id += whole_word ? word_bits : 1;
    }
  }
  return set;
}

void IdSet::insert(int id) {
  if (id < 0 || id > max_id) reject("id {} is outside the range 0-{}", id, max_id);
  const std::size_t index = id / word_bits;
  if (index >= words_.size()) words_.resize(index + 1);
  words_[index] |= bit(id);
}

int IdSet::size() const {
  int count = 0;
  for (const auto word : words_) count += std::popcount(word);
  return count;
}

int IdSet::first() const {
  for (std::size_t i = 0; i < words_.size(); ++i) {
    if (words_[i] != 0) return static_cast<int>(i) * word_bits + std::countr_zero(words_[i]);
  }
  return -1;
}

bool IdSet::contains(int id) const {
  const std::size_t index = id / word_bits;
  return id >= 0 && index < words_.size() && (words_[index] & bit(id)) != 0;
}

bool IdSet::includes(const IdSet& subset) const {
  if (subset.words_.size() > words_.size()) return false;
  for (std::size_t i = 0; i < subset.words_.size(); ++i) {
    if ((subset.words_[i] & ~words_[i]) != 0) return false;
  }
  return true;
}

bool IdSet::intersects(const IdSet& other) const {
  for (std::size_t i = 0; i < std::min(words_.size(), other.words_.size()); ++i) {
    if ((words_[i] & other.words_[i]) != 0) return true;
  }
  return false;
}

std::vector<int> IdSet::ids() const {
  std::vector<int> members;
  for (std::size_t i = 0; i < words_.size(); ++i) {
    for (auto word = words_[i]; word != 0; word &= word - 1) {
      members.push_back(static_cast<int>(i) * word_bits + std::countr_zero(word));
    }
  }
  return members;
}

std::string IdSet::str() const {
  std::string text;
  for (const int id : ids()) {
    if (!contains(id - 1)) {
      text += (text.empty() ? "" : ",") + std::to_string(id);
    } else if (!contains(id + 1)) {
      text += '-' + std::to_string(id);
    }
  }
  return text;
}

IdSet& IdSet::operator|=(const IdSet& other) {
  words_.resize(std::max(words_.size(), other.words_.size()));
  for (std::size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
  return *this;
}

IdSet& IdSet::operator&=(const IdSet& other) {
  words_.resize(std::min(words_.size(), other.words_.size()));
  for (std::size_t i = 0; i < words_.size(); ++i) words_[i] &= other.words_[i];
  drop_empty_words();
  return *this;
}

IdSet& IdSet::operator-=(const IdSet& other) {
  for (std::size_t i = 0; i < std::min(words_.size(), other.words_.size()); ++i) {
    words_[i] &= ~other.words_[i];
  }
  drop_empty_words();
  return *this;
}

void IdSet::drop_empty_words() {
  while (!words_.empty() && words_.back() == 0) words_.pop_back();
}

}  // namespace rankbind
