#include "base/choices.hpp"
#include "base/messages.hpp"
#include "commands/apply_settings.hpp"
#include "commands/commands.hpp"
#include "commands/shared_options.hpp"
#include "os/kernel.hpp"
#include "plan/plan_json.hpp"
#include "plan/planner.hpp"
#include "plan/rank_environment.hpp"
#include "render/export.hpp"
#include "render/picture.hpp"
#include "render/plan_text.hpp"

namespace rankbind {
namespace {

Exported export_as(ExportFormat format, const Topology& topology, const Plan& plan,
                   bool this_machine) {
  switch (format) {
    case ExportFormat::slurm: return export_slurm(topology, plan);
    case ExportFormat::rankfile:
      return export_rankfile(topology, plan, this_machine ? host_name() : "localhost");
    default: return export_shell(topology, plan);
  }
}

}  // namespace

int plan_command(std::span<const std::string> words) {
  auto placement = Placement::from_environment();
  bool json = false;
  std::optional<ExportFormat> format;
  std::string svg_file;
  CommandLine line("rankbind plan", "[options]",
                   "Show where 'rankbind run' would put each rank, and why.");
  line.add("Placement", placement_options(placement));
  line.add("Output",
           {{"--json", "", "print the plan as JSON", set_to(json, true)},
            {"--export", "FORM", "slurm|rankfile|shell: the plan, for use without rankbind",
             store(format, parse_choice<ExportFormat>)},
            svg_option(svg_file)});
  add_settings_options(line);
  line.parse(words);
  apply_settings(line, placement);
  if (json && format) reject("--json cannot be combined with --export");

  const bool this_machine = placement.topology_file.empty();
  if (this_machine) placement.request.pool = kernel::affinity();
  // An export runs elsewhere, where this shell's settings are not there to be kept.
  std::erase_if(placement.request.environment,
                [&](const auto& entry) { return format && is_default_variable(entry.first); });
  const Topology topology = placement.describe();
  Plan result = plan(topology, placement.request_on(topology));
  for (auto& warning : per_gpu_collisions(topology, placement.request, result)) {
    result.warnings.push_back(std::move(warning));
  }
  const Words& settings = placement.settings_in_force;
  result.reasons.insert(result.reasons.begin(), settings.begin(), settings.end());
  Words warnings = result.warnings;
  if (!svg_file.empty()) picture::save_svg(picture::compose(topology, result), svg_file);
  if (format) {
    const auto [text, omissions] = export_as(*format, topology, result, this_machine);
    print(text);
    if (!omissions.empty()) {
      warnings.push_back(fmt::format("this form leaves out {}; --export shell carries everything",
                                     join(omissions, "; ")));
    }
  } else if (json) {
    print(plan_json(result) + '\n');
  } else {
    print(plan_text(result) + '\n' + picture::for_stdout(picture::compose(topology, result)));
  }
  placement.enforce(warnings, result.ranks, this_machine);
  return 0;
}

}  // namespace rankbind
