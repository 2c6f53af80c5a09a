#pragma once

#include <filesystem>

#include "base/command_line.hpp"
#include "discover/discover.hpp"
#include "rankbind/plan.hpp"

namespace rankbind {

/// The options that say which machine to place ranks on, and how.
class Placement {
 public:
  Placement();

  /// Only --topology and --no-cache.
  void add_machine_options(CommandLine& line);
  enum class For { ranks, jobs };
  void add_options(CommandLine& line, For whom = For::ranks);
  /// Whether the parsed line has an option that says where ranks go.
  static bool any_given(const CommandLine& line);

  /// This machine, for binding.
  [[nodiscard]] Machine discover() const;
  /// The machine in the topology file, which may be another; without a file, this one.
  [[nodiscard]] Topology describe() const;

  /// What programs inherit. It names the topology file, so that they see the same machine.
  [[nodiscard]] Environment environment_for_programs() const;

  /// Under --strict, throws if anything about these ranks is degraded or unavailable.
  /// Otherwise it only warns. `on_this_machine` also asks the kernel what it allows.
  void enforce(Words warnings, std::span<const RankPlan> ranks, bool on_this_machine) const;

  Request request;
  std::filesystem::path topology_file;
  bool strict = false;
  /// NVML will be opened anyway, so discovery may ask it too.
  bool needs_sensors = false;

 private:
  void bind_to(const std::string& list);

  bool no_cache_ = false;
  bool bind_to_given_ = false;
  bool bind_to_none_ = false;
};

/// For the commands that can wrap a rank of another launcher.
void add_local_size_option(CommandLine& line, std::optional<int>& local_size);

}  // namespace rankbind
