#include "base/messages.hpp"
#include "commands/apply_settings.hpp"
#include "commands/commands.hpp"
#include "commands/shared_options.hpp"
#include "os/kernel.hpp"
#include "render/bench_text.hpp"

namespace rankbind {

int bench_command(std::span<const std::string> words) {
  auto placement = Placement::from_environment();
  bool json = false;
  CommandLine line("rankbind bench", "[options]",
                   "Measure what near and far cost on this node, with the job's CPUs and GPUs.");
  line.add("Output", {{"--json", "", "print one line of JSON", set_to(json, true)}});
  line.add("Placement", placement_options(placement));
  add_settings_options(line);
  line.parse(words);
  apply_settings(line, placement);

  placement.request.pool = kernel::affinity();
  const Topology topology = placement.discover().topology;
  const BenchResult result = run_bench(topology, plan(topology, placement.request_on(topology)));
  if (result.memory.empty()) throw Error("nothing was measured: " + join(result.warnings, "; "));
  print(json ? bench_json(result) : bench_text(result));
  placement.enforce(result.warnings, {}, false);
  return 0;
}

}  // namespace rankbind
