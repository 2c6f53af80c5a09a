#include "check/compare.hpp"

namespace rankbind {

Check check_cuda(const GpuUse& use, const CudaAnswer& answer) {
  const Gpu* gpu = use.gpus.empty() ? nullptr : use.gpus[0].gpu;
  const auto expected = gpu != nullptr ? gpu->pci.str() : "no GPU";
  const auto actual = answer.pci ? answer.pci->str() : "no GPU";
  if (!answer.obstacle.empty()) return {Status::unavailable, expected, "", {answer.obstacle}};
  if (gpu == nullptr && !answer.pci)
    return {Status::unavailable, "", "", {"CUDA shows no GPU either"}};
  if (gpu != nullptr && answer.pci == gpu->pci) return {Status::pass, expected, actual};
  if (!answer.pci) {
    return {Status::fail,
            expected,
            actual,
            {fmt::format("CUDA has no device {}: the mask or a device cgroup hides it, or the "
                         "kernel's driver is not loaded",
                         use.ordinal),
             "compare 'nvidia-smi -L' with 'rankbind topo'"}};
  }
  return {Status::fail,
          expected,
          actual,
          {fmt::format("CUDA's device {} is another GPU: CUDA counts fastest first, MPS renumbers, "
                       "or the topology file is wrong",
                       use.ordinal),
           gpu != nullptr && !gpu->uuid.empty()
               ? "export CUDA_VISIBLE_DEVICES=" + shell_quote(gpu->uuid)
               : "export CUDA_DEVICE_ORDER=PCI_BUS_ID"}};
}

}  // namespace rankbind
