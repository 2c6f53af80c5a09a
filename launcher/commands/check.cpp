#include <fmt/core.h>

#include <algorithm>

#include "binding/validate.hpp"
#include "cli/messages.hpp"
#include "cli/placement.hpp"
#include "cli/table.hpp"
#include "commands/commands.hpp"
#include "plan/gpu_mask.hpp"
#include "plan/plan_json.hpp"
#include "plan/rank_environment.hpp"
#include "run/program.hpp"
#include "run/run.hpp"
#include "support/environment.hpp"
#include "support/text.hpp"

namespace rankbind {
namespace {

std::string report_text(const Report& report) {
  std::vector<Words> rows;
  std::string advice;
  for (const auto& [resource, check] : report.checks()) {
    const bool failed = check->status == Status::fail;
    const auto detail = failed ? fmt::format("expected {}, actual {}", check->expected,
                                             check->actual.empty() ? "nothing" : check->actual)
                        : check->status == Status::pass ? check->actual
                                                        : check->cause;
    rows.push_back({fmt::format("  {}", resource),
                    std::string(failed ? "FAIL" : name_of(check->status)), detail});
    if (failed) advice += fmt::format("  {} cause: {}\n", resource, printable(check->cause));
    if (!check->fix.empty())
      advice += fmt::format("  {} fix: {}\n", resource, printable(check->fix));
  }
  return fmt::format("{} on {}, against {}: {}\n{}{}",
                     report.rank ? fmt::format("rank {}", *report.rank) : "this process",
                     host_name(), report.against_plan ? "its plan" : "the topology",
                     report.ok() ? "ok" : "FAILED", format_table(std::move(rows)), advice);
}

Report check_this_process(const Placement& placement) {
  const Observation seen = observe();
  if (const auto planned = lookup(seen.environment, plan_variable)) {
    const RankPlan plan = decode_rank(*planned);
    Report report = validate(plan, seen);
    // The plan may have no GPU only because the mask that it inherited is broken.
    const auto is_set = [&](const auto& name) { return seen.environment.contains(name); };
    if (plan.gpus.empty() && std::ranges::any_of(mask_variables(), is_set)) {
      const Check mask = validate(placement.discover().topology, seen, std::nullopt).gpu;
      if (mask.status == Status::fail) report.gpu = mask;
    }
    return report;
  }
  return validate(placement.discover().topology, seen, own_membership(seen.environment));
}

}  // namespace

int check_command(std::span<const std::string> words) {
  RunOptions options;
  Placement& placement = options.placement;
  bool json = false;
  CommandLine line("rankbind check", "[options]",
                   "Compare this process's binding, as the kernel reports it, with its plan.\n"
                   "Without a plan, check that it is near its GPU. With placement options,\n"
                   "launch ranks that way and check each.");
  placement.add_options(line);
  line.section("Output");
  line.flag("--json", "print one line of JSON for each rank", json);
  line.parse_options(words);

  if (Placement::any_given(line)) {
    options.places = true;
    options.command = {own_executable(), "check"};
    if (json) options.command.emplace_back("--json");
    if (placement.strict) options.command.emplace_back("--strict");
    options.supervision.keep_going = true;
    options.is_probe = true;
    return run(std::move(options));
  }

  const Report report = check_this_process(placement);
  print(json ? report_json(report, host_name()) + '\n' : report_text(report));
  const bool forbidden = report.memory.status == Status::unavailable;
  return !report.ok() || (placement.strict && forbidden) ? exit_status::check_failed : 0;
}

}  // namespace rankbind
