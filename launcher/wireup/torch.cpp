#include "wireup/torch.hpp"

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "model/slurm.hpp"
#include "wireup/sockets.hpp"

namespace rankbind {
namespace {

/// Tasks that cannot ask each other derive the port from a number that they share. It lies below
/// the range from which the kernel hands out ports.
int port_from(unsigned number) { return static_cast<int>(20000 + number % 12000); }

}  // namespace

int free_port() { return bind_free_port(Reach::all_interfaces).port; }

void set_torch_master(Environment& environment, const std::optional<Membership>& outer) {
  if (environment.contains("MASTER_ADDR") && environment.contains("MASTER_PORT")) return;
  const auto number = [&](const char* name) {
    return parse_integer<unsigned>(value_of(environment, name)).value_or(0);
  };
  std::string host = "127.0.0.1";
  int port = 0;
  if (!outer || outer->size == 1) {
    port = free_port();
  } else if (outer->started_by(LauncherKind::slurm) &&
             environment.contains("SLURM_STEP_NODELIST")) {
    host = slurm::first_host(environment["SLURM_STEP_NODELIST"]);
    port = port_from(number("SLURM_JOB_ID") * 101 + number("SLURM_STEP_ID"));
  } else if (outer->size && outer->size == outer->local_size && outer->launcher_process) {
    port = port_from(outer->launcher_process->pid);
  } else {
    reject("--torch under {} needs MASTER_ADDR and MASTER_PORT: pass them with -x",
           outer->launcher.name);
  }
  environment.emplace("MASTER_ADDR", host);
  environment.emplace("MASTER_PORT", std::to_string(port));
}

void set_torch_ranks(RankPlan& rank) {
  if (!rank.env.contains("RANKBIND_SIZE")) {
    reject("--torch needs the job's size, which the outer launcher does not give: set PMI_SIZE");
  }
  rank.env["RANK"] = rank.env.at("RANKBIND_RANK");
  rank.env["LOCAL_RANK"] = rank.env.at("RANKBIND_LOCAL_RANK");
  rank.env["WORLD_SIZE"] = rank.env.at("RANKBIND_SIZE");
  rank.env["LOCAL_WORLD_SIZE"] = rank.env.at("RANKBIND_LOCAL_SIZE");
}

}  // namespace rankbind
