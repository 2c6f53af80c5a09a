#pragma once

#include "discover/nvml_api.hpp"
#include "os/shared_library.hpp"
#include "rankbind/gpus.hpp"

namespace rankbind::nvml {

/// A handle is null for a GPU that was already lost when NVML was opened.
using Handles = std::map<PciAddress, Device*>;

/// An initialised NVML. It starts no CUDA context, but is slow to open on a node whose driver is
/// not kept loaded.
class Session {
 public:
  /// Null if there is no NVML or it finds no driver. `error` then says why, if it is given.
  static std::unique_ptr<Session> open(std::string* error = nullptr);

  explicit Session(SharedLibrary library) : library_(library) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  /// The GPUs that this process may use, in PCI order, without id or locality.
  [[nodiscard]] std::vector<Gpu> gpus() const;

  [[nodiscard]] Handles handles(const std::vector<Gpu>& gpus) const;
  void read_sensors(Device* device, GpuStatus& status) const;

 private:
// One method for each NVML function. One that an old driver lacks fails like any other.
#define RANKBIND_NVML_METHOD(name, parameters)                  \
  template <typename... Args>                                   \
  Status name(Args... args) const {                             \
    constexpr Status not_found = 13;                            \
    using Function = Status parameters;                         \
    auto* function = library_.find<Function>(#name);            \
    return function != nullptr ? function(args...) : not_found; \
  }
  RANKBIND_NVML_FUNCTIONS(RANKBIND_NVML_METHOD)
#undef RANKBIND_NVML_METHOD

  [[nodiscard]] std::vector<std::string> partitions_of(Device* device) const;

  SharedLibrary library_;
  bool initialised_ = false;
};

}  // namespace rankbind::nvml
