#include "run/run.hpp"

#include "base/messages.hpp"
#include "process/membership.hpp"
#include "run/decide.hpp"

namespace rankbind {

int run(RunOptions options) {
  Placement& placement = options.placement;
  Request& request = placement.request;
  const ProgramOptions& program = options.program;
  const bool needs_mpirun = !PmixServer::is_built() &&
                            linked_mpi(program.command, request.environment) == MpiFamily::open_mpi;
  const Decision decision = decide(
      options, {host_name(), own_membership(request.environment, options.slurm), needs_mpirun});

  request.ranks = decision.ranks;
  if (program.torch && !request.visible) request.visible = Visibility::all;
  if (decision.mode == Mode::hand_over) {
    return hand_over(placement, program,
                     {decision.starter, options.hosts, options.mpi, options.supervision.keep_going,
                      options.for_ranks});
  }
  if (decision.mode == Mode::wrap) {
    return wrap(placement, program, options.supervision, *decision.outer, options.wired_by);
  }
  return launch(placement, program, options.supervision,
                {options.mpi, options.reserve, decision.outer});
}

}  // namespace rankbind
