#include "handover/hosts.hpp"

#include <algorithm>
#include <cctype>
#include <sstream>

#include "cli/values.hpp"
#include "rankbind/plan.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace rankbind {
namespace {

constexpr std::size_t largest_hostfile = std::size_t{16} << 20;

void add_host(Hosts& hosts, std::string_view entry, std::optional<int> ranks = std::nullopt) {
  const auto colon = entry.find(':');
  const std::string_view name = trim(entry.substr(0, colon));
  if (colon != std::string_view::npos) ranks = parse_count(entry.substr(colon + 1));
  // The name ends up on ssh's command line.
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_' ||
           letter == '@';
  };
  if (name.empty() || name.front() == '-' || !std::ranges::all_of(name, allowed)) {
    reject("{} is not a host name", quote(name));
  }
  // PBS and LSF write a line for each rank, so a repeat is most likely of the last host.
  const auto known =
      std::find_if(hosts.rbegin(), hosts.rend(), [&](auto& one) { return one.name == name; });
  const long long total =
      ranks.value_or(1) + (known != hosts.rend() ? known->ranks.value_or(1) : 0LL);
  if (total > Request::max_ranks) reject("a node takes at most {} ranks", Request::max_ranks);
  if (known == hosts.rend()) return hosts.push_back({std::string(name), ranks});
  known->ranks = static_cast<int>(total);
}

void add_line(Hosts& hosts, std::string_view line) {
  std::istringstream words{std::string(line.substr(0, line.find('#')))};
  std::string entry;
  if (!(words >> entry)) return;
  std::optional<int> ranks;
  for (std::string word; words >> word;) {
    constexpr std::string_view slots = "slots=";
    if (word.starts_with(slots)) {
      ranks = parse_count(word.substr(slots.size()));
    } else if (!word.starts_with("max_slots=") && !word.starts_with("max-slots=")) {
      reject("{} is not slots=N", quote(word));
    }
  }
  add_host(hosts, entry, ranks);
}

}  // namespace

void add_hosts(Hosts& hosts, const std::string& list) {
  for (const auto& entry : parse_list(list)) add_host(hosts, entry);
}

void add_host_lines(Hosts& hosts, std::string text) {
  if (text.find('\0') != std::string::npos) reject("it has a NUL byte; is it UTF-16, or not text?");
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  for (int number = 1; const auto line : split(text, '\n')) {
    try {
      add_line(hosts, without_byte_order_mark(line));
    } catch (const InputError& error) {
      reject("line {}: {}", number, error.what());
    }
    ++number;
  }
  if (hosts.empty()) reject("it names no host");
}

void add_hostfile(Hosts& hosts, const std::string& path) {
  std::string text = read_user_file(path, "host file", largest_hostfile);
  try {
    add_host_lines(hosts, std::move(text));
  } catch (const InputError& error) {
    reject("{}: {}", quote(path), error.what());
  }
}

Hosts spread_ranks(Hosts hosts, std::optional<int> total, int usual) {
  int left = total.value_or(0);
  int open = 0;
  for (Host& host : hosts) {
    if (!total) host.ranks = host.ranks.value_or(usual);
    if (!host.ranks) ++open;
    if (host.ranks && total) left -= *(host.ranks = std::min(*host.ranks, left));
  }
  if (left > 0 && open == 0) {
    reject("-n asks for {} ranks, but the hosts take {}", *total, *total - left);
  }
  for (Host& host : hosts) {
    if (host.ranks) continue;
    host.ranks = left / open + (left % open > 0 ? 1 : 0);
    if (host.ranks > Request::max_ranks) {
      reject("a node takes at most {} ranks", Request::max_ranks);
    }
    left -= *host.ranks;
    --open;
  }
  std::erase_if(hosts, [](const Host& host) { return host.ranks == 0; });
  return hosts;
}

}  // namespace rankbind
