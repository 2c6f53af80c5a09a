#pragma once

#include "base/placement.hpp"
#include "base/program.hpp"
#include "model/launchers.hpp"

// What it takes to stand in for torchrun, beyond its workers' variables.
namespace rankbind {

/// The options that rankbind has from torchrun, by their names there.
struct TorchrunOptions {
  std::optional<int> nnodes;
  std::optional<int> node_rank;
  /// A number, "auto", "gpu" or "cpu". Empty if it was not given.
  std::string nproc_per_node;
  std::string master_addr;
  std::optional<int> master_port;
  bool standalone = false;
  bool module = false;
  bool no_python = false;
};

/// Puts the Python on PATH in front of a module, or of a script that cannot run by itself.
void put_python_first(Program& program, const TorchrunOptions& options,
                      const Environment& environment);

/// The ranks on this node that --nproc-per-node asks for. If it is empty, the usual number.
int count_ranks(const std::string& nproc_per_node, const Placement& placement);

/// Sets MASTER_ADDR and MASTER_PORT as the options ask. `meets_others` is for one of several
/// launchers that nothing else connects. Returns warnings.
Words set_master(Environment& environment, const TorchrunOptions& options, bool meets_others);

}  // namespace rankbind
