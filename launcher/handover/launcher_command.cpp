#include "handover/launcher_command.hpp"

#include <unistd.h>

#include "base/errors.hpp"
#include "base/messages.hpp"
#include "model/launchers.hpp"
#include "model/vendors.hpp"
#include "supervise/spawn.hpp"

namespace rankbind {

std::optional<std::pair<std::string, std::string>> first_mask(const Environment& environment) {
  for (const VendorTraits& vendor : vendors()) {
    for (const auto& name : vendor.mask.all_masks()) {
      if (const auto found = environment.find(name); found != environment.end()) return *found;
    }
  }
  return std::nullopt;
}

void ForRanks::mark_common_mask(const Environment& environment) {
  if (const auto mask = first_mask(environment)) {
    add({"--genv", fmt::format("{}={}", common_mask_variable, mask->second)});
  }
}

int LauncherCommand::run(const ProgramOptions& options) const {
  Environment environment = current_environment();
  Words removals{"env"};
  Words settings;
  for (const auto& [name, value] : variables) {
    if (value) {
      environment[name] = *value;
      settings.push_back(name + "=" + *value);
    } else if (environment.erase(name) > 0) {
      removals.insert(removals.end(), {"-u", name});
    }
  }
  LauncherCommand shown{removals.size() > 1 || !settings.empty() ? removals : Words()};
  shown.add(settings);
  shown.add(words);
  if (options.dry_run) {
    print(shell_line(shown.words) + '\n');
    return 0;
  }
  if (options.verbose) say(shell_line(shown.words));
  exec({find_program(words.front(), environment), words, environment});
}

std::string host_list_argument(const Words& entries) {
  std::string list = join(entries);
  if (const auto longest = 32 * sysconf(_SC_PAGESIZE); std::ssize(list) + 32 >= longest) {
    reject(
        "the list of hosts is longer than the kernel's limit of {} KiB for one argument; use "
        "'rankbind mpirun --hostfile FILE PROGRAM'",
        longest >> 10);
  }
  return list;
}

}  // namespace rankbind
