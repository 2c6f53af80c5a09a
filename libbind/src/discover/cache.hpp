#pragma once

#include "discover/hardware.hpp"
#include "os/files.hpp"
#include "rankbind/plan.hpp"

namespace rankbind {

/// One user's saved copy of what hwloc discovered on this node. Discovery is slow on a large node,
/// and much slower when hundreds of ranks do it at once.
///
/// It holds only what lasts until a reboot or a change of hardware. Allowed CPUs, GPU access,
/// partitions and port state are never taken from it. Whatever goes wrong, it is simply not used.
class HardwareCache {
 public:
  explicit HardwareCache(const Environment& environment);

  /// Nothing if there is no copy, or it is damaged, or the node has changed.
  [[nodiscard]] std::optional<Hardware> load() const;

  /// Waits while another process fills the cache. Our turn ends with this object.
  void take_turn() const;
  void store(const Hardware& hardware) const;

 private:
  /// Closed unless the directory is ours alone.
  Fd directory_;
  std::string fingerprint_;
};

/// `read_hardware`, through the cache.
Hardware read_hardware_cached(const Environment& environment);

}  // namespace rankbind
