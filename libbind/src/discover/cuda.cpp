#include "discover/cuda.hpp"

#include <array>

#include "base/format.hpp"
#include "base/lists.hpp"
#include "os/shared_library.hpp"

namespace rankbind::cuda {

CudaAnswer ask(int ordinal) {
  const auto library = SharedLibrary::open("libcuda.so.1");
  if (!library) return {std::nullopt, "there is no CUDA driver (libcuda.so.1)"};
  auto* init = library->find<Init>("cuInit");
  auto* get_device = library->find<DeviceGet>("cuDeviceGet");
  auto* get_address = library->find<DeviceGetPciBusId>("cuDeviceGetPCIBusId");
  if (init == nullptr || get_device == nullptr || get_address == nullptr) {
    return {std::nullopt, "libcuda.so.1 lacks the CUDA driver's functions"};
  }

  int device = 0;
  std::array<char, 32> address{};
  Result result = init(0);
  if (result == success) result = get_device(&device, ordinal);
  if (result == success) result = get_address(address.data(), length(address) - 1, device);
  if (result == no_device || result == invalid_device) return {};
  if (result != success) {
    return {std::nullopt, fmt::format("the CUDA driver fails with error {}", result)};
  }
  const auto pci = PciAddress::parse(address.data());
  return {pci, pci ? "" : "the CUDA driver gives no PCI address"};
}

}  // namespace rankbind::cuda
