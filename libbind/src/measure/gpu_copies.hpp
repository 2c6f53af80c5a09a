#pragma once

#include <memory>

#include "measure/host_memory.hpp"
#include "os/shared_library.hpp"

namespace rankbind {

struct CopyApi;

/// Times copies between host memory and GPUs, through CUDA's driver or HIP, opened at run time.
class GpuCopier {
 public:
  /// Throws Error if the vendor has no such runtime here.
  explicit GpuCopier(Vendor vendor);

  /// Makes the GPU this thread's for as long as the result lives. Throws Error, as `measure` does.
  [[nodiscard]] std::shared_ptr<void> select(const PciAddress& gpu) const;

  /// The rates to and from that GPU, in GB/s.
  [[nodiscard]] std::pair<Reading, Reading> measure(std::span<std::byte> host, Seconds time) const;

 private:
  template <typename... Args>
  [[nodiscard]] int try_call(const char* name, Args... args) const;
  template <typename... Args>
  void call(const char* name, Args... args) const;
  /// Calls `name` when the result is destroyed.
  template <typename Arg>
  [[nodiscard]] std::shared_ptr<void> call_later(const char* name, Arg arg) const;
  [[nodiscard]] int device_at(const PciAddress& gpu) const;

  const CopyApi* api_ = nullptr;
  std::optional<SharedLibrary> library_;
};

}  // namespace rankbind
