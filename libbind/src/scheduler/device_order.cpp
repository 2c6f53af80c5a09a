#include "scheduler/device_order.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "discover/cuda.hpp"
#include "plan/gpu_mask.hpp"
#include "plan/rank_environment.hpp"

namespace rankbind {

Environment environment_in_runtime_order(const Topology& topology) {
  Environment environment = current_environment();
  const VendorTraits& vendor = traits(topology.vendor);
  const Gpus gpus = usable_gpus(topology);
  const auto& [order, by_pci] = vendor.mask.pci_order;
  const bool has_uuids =
      lower_case(value_of(environment, vendor.mask.variable)).find('g') != std::string::npos;
  // CUDA may have started before the order was set, so the variable proves nothing.
  if (!vendor.runs_cuda || has_uuids ||
      std::ranges::adjacent_find(gpus, std::not_equal_to(), &Gpu::model) == gpus.end()) {
    return environment;
  }

  std::vector<Device> devices;
  CudaAnswer answer;
  while ((answer = cuda::ask(static_cast<int>(devices.size()))).pci) {
    const auto gpu = std::ranges::find(gpus, *answer.pci, &Gpu::pci);
    if (gpu == gpus.end()) {
      reject("CUDA's device {} is at {}, where the topology has no GPU", devices.size(),
             answer.pci->str());
    }
    devices.push_back({*gpu, ""});
  }
  if (!answer.obstacle.empty()) {
    // No driver has started. One that does later will count as we do.
    setenv(order.c_str(), by_pci.c_str(), 1);
    return current_environment();
  }
  return environment_of({.env = mask_showing(topology, devices).set}, std::move(environment));
}

}  // namespace rankbind
