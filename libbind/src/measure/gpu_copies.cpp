#include "measure/gpu_copies.hpp"

#include <algorithm>
#include <array>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "model/vendors.hpp"

namespace rankbind {

/// HIP has the same calls as CUDA's driver, under other names.
struct CopyApi {
  Vendor vendor;
  const char* libraries;
  const char *init, *get_device, *get_address;
  /// CUDA needs a context to be made current. HIP selects a device, and has no `retain`.
  const char *retain, *release, *select;
  const char *allocate, *free, *pin, *unpin, *to_device, *from_device;
};

namespace {

constexpr auto copy_apis = std::to_array<CopyApi>({
    {Vendor::nvidia, "libcuda.so.1", "cuInit", "cuDeviceGet", "cuDeviceGetPCIBusId",
     "cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRelease_v2", "cuCtxSetCurrent", "cuMemAlloc_v2",
     "cuMemFree_v2", "cuMemHostRegister_v2", "cuMemHostUnregister", "cuMemcpyHtoD_v2",
     "cuMemcpyDtoH_v2"},
    {Vendor::amd, "libamdhip64.so,libamdhip64.so.7,libamdhip64.so.6,libamdhip64.so.5", "hipInit",
     "hipDeviceGet", "hipDeviceGetPCIBusId", nullptr, nullptr, "hipSetDevice", "hipMalloc",
     "hipFree", "hipHostRegister", "hipHostUnregister", "hipMemcpyHtoD", "hipMemcpyDtoH"},
});

}  // namespace

template <typename... Args>
int GpuCopier::try_call(const char* name, Args... args) const {
  constexpr int not_found = 500;
  auto* function = library_->find<int(Args...)>(name);
  return function != nullptr ? function(args...) : not_found;
}

template <typename... Args>
void GpuCopier::call(const char* name, Args... args) const {
  if (const int result = try_call(name, args...); result != 0) {
    throw Error(fmt::format("{} fails with error {}", name, result));
  }
}

template <typename Arg>
std::shared_ptr<void> GpuCopier::call_later(const char* name, Arg arg) const {
  return {nullptr, [this, name, arg](void* /*nothing*/) { std::ignore = try_call(name, arg); }};
}

GpuCopier::GpuCopier(Vendor vendor) : api_(std::ranges::find(copy_apis, vendor, &CopyApi::vendor)) {
  if (api_ == copy_apis.end()) {
    throw Error(
        fmt::format("only CUDA and HIP are known, and these are {}'s", traits(vendor).name));
  }
  const auto names = split(api_->libraries, ',');
  for (const auto name : names) {
    if (!library_) library_ = SharedLibrary::open(std::string(name));
  }
  if (!library_) throw Error(fmt::format("there is no {}", names[0]));
  call(api_->init, 0U);
}

int GpuCopier::device_at(const PciAddress& gpu) const {
  for (int ordinal = 0, device = 0; try_call(api_->get_device, &device, ordinal) == 0; ++ordinal) {
    std::array<char, 32> address{};
    call(api_->get_address, address.data(), length(address) - 1, device);
    if (PciAddress::parse(address.data()) == gpu) return device;
  }
  throw Error("the runtime does not show it");
}

std::shared_ptr<void> GpuCopier::select(const PciAddress& gpu) const {
  const int device = device_at(gpu);
  if (api_->retain == nullptr) {
    call(api_->select, device);
    return nullptr;
  }
  void* context = nullptr;
  call(api_->retain, &context, device);
  auto release = call_later(api_->release, device);
  call(api_->select, context);
  return release;
}

std::pair<Reading, Reading> GpuCopier::measure(std::span<std::byte> host, Seconds time) const {
  void* ours = host.data();
  void* theirs = nullptr;
  call(api_->allocate, &theirs, host.size());
  const auto allocation = call_later(api_->free, theirs);
  call(api_->pin, ours, host.size(), 0U);
  const auto pinning = call_later(api_->unpin, ours);

  const auto rate = [&](const char* copy, void* to, void* from) {
    call(copy, to, from, host.size());  // The first is slow, and wakes the link.
    std::vector<double> samples(bench_rounds);
    for (double& sample : samples) {
      const auto start = std::chrono::steady_clock::now();
      Seconds taken{};
      for (; taken < time / bench_rounds; taken = std::chrono::steady_clock::now() - start) {
        call(copy, to, from, host.size());
        sample += 1e-9 * static_cast<double>(host.size());
      }
      sample /= taken.count();
    }
    return Reading::of(std::move(samples));
  };
  return {rate(api_->to_device, theirs, ours), rate(api_->from_device, ours, theirs)};
}

}  // namespace rankbind
