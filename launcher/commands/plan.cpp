#include "binding/kernel.hpp"
#include "cli/messages.hpp"
#include "cli/placement.hpp"
#include "cli/plan_text.hpp"
#include "commands/commands.hpp"
#include "plan/plan_json.hpp"

namespace rankbind {

int plan_command(std::span<const std::string> words) {
  Placement placement;
  bool json = false;
  CommandLine line("rankbind plan", "[options]",
                   "Show where 'rankbind run' would put each rank, and why.");
  placement.add_options(line);
  line.section("Output");
  line.flag("--json", "print the plan as JSON", json);
  line.parse_options(words);

  const bool this_machine = placement.topology_file.empty();
  if (this_machine) placement.request.pool = kernel::affinity();
  const Plan result = plan(placement.describe(), placement.request);
  print(json ? plan_json(result) + '\n' : plan_text(result));
  placement.enforce(result.warnings, result.ranks, this_machine);
  return 0;
}

}  // namespace rankbind
