#pragma once

#include "check/expectation.hpp"
#include "plan/gpu_choice.hpp"
#include "plan/nic_choice.hpp"

namespace rankbind {

/// The one validator. Throws InputError if the process's GPU mask cannot be read, or an expected
/// GPU does not exist.
Report compare(const Expectation& expected, const Observation& seen);

/// The GPUs that a process is likely to use.
struct GpuUse {
  /// Whether its mask and open files allow those that were named, or else name any for certain.
  Check check;
  /// Empty if the process has none.
  RankGpus gpus;
  /// The ordinal by which the process selects the first of them.
  int ordinal = 0;
  /// False if they are only the usual choice among several.
  bool certain = false;
};

/// `named` are the ones that it is meant to use, if anything says so.
GpuUse find_gpu_use(const Observation& seen, const IdSet& named = {});

/// The GPUs that it works with, by its open files.
IdSet open_gpus(const Observation& seen);

/// Does the ordinal open the GPU that the other checks assumed?
Check check_cuda(const GpuUse& use, const CudaAnswer& answer);

/// The policy, which must be known. A local one gets the nodes that new pages will come from.
NumaPolicy memory_source(const Observation& seen);

/// Whether UCX_NET_DEVICES lists devices, and so does not leave the choice to UCX.
bool chooses_devices(const Environment& environment);

/// The fabrics of the RDMA and Slingshot NICs in UCX_NET_DEVICES.
std::set<Fabric> fabrics_in_use(const Observation& seen);

/// The NICs nearest to these GPUs, or without any, to the process's CPUs.
Nics nics_nearest_to(const Observation& seen, const RankGpus& gpus);

/// `compare`'s part for the network. `gpus` are those that the process uses.
Check compare_network(const Expectation& expected, const Observation& seen, const RankGpus& gpus);

}  // namespace rankbind
