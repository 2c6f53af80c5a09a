#include "check/cuda.hpp"

#include <array>

#include "base/format.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "discover/cuda_api.hpp"
#include "os/shared_library.hpp"

namespace rankbind {

CudaAnswer ask_cuda(int ordinal) {
  const auto library = SharedLibrary::open("libcuda.so.1");
  if (!library) return {std::nullopt, "there is no CUDA driver (libcuda.so.1)"};
  auto* init = library->find<cuda::Init>("cuInit");
  auto* get_device = library->find<cuda::DeviceGet>("cuDeviceGet");
  auto* get_address = library->find<cuda::DeviceGetPciBusId>("cuDeviceGetPCIBusId");
  if (init == nullptr || get_device == nullptr || get_address == nullptr) {
    return {std::nullopt, "libcuda.so.1 lacks the CUDA driver's functions"};
  }

  int device = 0;
  std::array<char, 32> address{};
  cuda::Result result = init(0);
  if (result == cuda::success) result = get_device(&device, ordinal);
  if (result == cuda::success) result = get_address(address.data(), length(address) - 1, device);
  if (result == cuda::no_device || result == cuda::invalid_device) return {};
  if (result != cuda::success) {
    return {std::nullopt, fmt::format("the CUDA driver fails with error {}", result)};
  }
  const auto pci = PciAddress::parse(address.data());
  return {pci, pci ? "" : "the CUDA driver gives no PCI address"};
}

Check check_cuda(const GpuUse& use, const CudaAnswer& answer) {
  const Gpu* gpu = use.gpus.empty() ? nullptr : use.gpus[0].gpu;
  const auto expected = gpu != nullptr ? gpu->pci.str() : "no GPU";
  if (!answer.obstacle.empty()) return {Status::unavailable, expected, "", answer.obstacle, ""};
  const auto actual = answer.pci ? answer.pci->str() : "no GPU";
  if (actual == expected) {
    if (gpu == nullptr) return {Status::unavailable, "", "", "CUDA shows no GPU either", ""};
    return {Status::pass, expected, actual, "", ""};
  }
  if (!answer.pci) {
    return {Status::fail, expected, actual,
            fmt::format("CUDA has no device {}: the mask or a device cgroup hides it, or the "
                        "kernel's driver is not loaded",
                        use.ordinal),
            "compare 'nvidia-smi -L' with 'rankbind topo'"};
  }
  return {Status::fail, expected, actual,
          fmt::format("CUDA's device {} is another GPU: CUDA counts fastest first, MPS renumbers, "
                      "or the topology file is wrong",
                      use.ordinal),
          gpu != nullptr && !gpu->uuid.empty()
              ? "export CUDA_VISIBLE_DEVICES=" + shell_quote(gpu->uuid)
              : "export CUDA_DEVICE_ORDER=PCI_BUS_ID"};
}

}  // namespace rankbind
