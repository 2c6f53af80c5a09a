#include "os/scontrol.hpp"

#include "base/environment.hpp"
#include "model/slurm.hpp"
#include "os/processes.hpp"

namespace rankbind::slurm {

std::optional<Job> ask_for_job(const Environment& environment, bool all_components) {
  const std::string id = value_of(environment, "SLURM_JOB_ID");
  if (!parse_integer<unsigned>(id)) return std::nullopt;
  return parse_job(command_output({"scontrol", "-d", "show", "job", id}), environment,
                   all_components);
}

int ask_for_gpus_per_task(const Environment& environment) {
  const std::string step =
      value_of(environment, "SLURM_JOB_ID") + "." + value_of(environment, "SLURM_STEP_ID");
  return gpus_in(leading_field(command_output({"scontrol", "show", "step", step}), "TresPerTask"));
}

bool ask_if_gpus_are_managed(const std::string& node) {
  const std::string record = command_output({"scontrol", "show", "node", node});
  return gpus_in(leading_field(record, "Gres")) > 0;
}

std::string ask_for_default_mpi() {
  const std::string plugin(
      leading_field(command_output({"scontrol", "show", "config"}), "MpiDefault"));
  return plugin.empty() || plugin == "(null)" ? "none" : plugin;
}

void forget_submitting_step(Environment& environment) {
  if (!is_task(environment) || lookup(environment, "SLURM_PROCID") != "0") return;
  // The daemon that started the script is titled "slurmstepd: [JOB.batch]".
  const auto script = process_status(number_in(environment, "SLURM_TASK_PID").value_or(0));
  const std::string title = script ? process_file(script->parent, "cmdline") : "";
  if (title.starts_with("slurmstepd") &&
      (title.find(".batch]") != title.npos || title.find(".interactive]") != title.npos)) {
    std::erase_if(environment, [](auto& entry) { return entry.first.starts_with("SLURM_STEP"); });
  }
}

}  // namespace rankbind::slurm
