#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "rankbind/gpus.hpp"

namespace rankbind {
namespace {

void watch(const std::stop_token& stop, const Inventory& inventory, std::vector<GpuStatus> gpus,
           std::chrono::milliseconds interval, const Monitor::Callbacks& callbacks) {
  std::vector<std::vector<std::string>> known(gpus.size());
  std::mutex unshared;
  std::unique_lock lock(unshared);
  for (std::condition_variable_any stopped;;) {
    if (callbacks.on_status) callbacks.on_status(gpus);
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      const auto is_new = [&](const std::string& fault) { return !contains(known[i], fault); };
      if (callbacks.on_fault && std::ranges::any_of(gpus[i].faults, is_new)) {
        callbacks.on_fault(gpus[i]);
      }
      known[i] = gpus[i].faults;
    }
    if (stopped.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) return;
    try {
      gpus = inventory.gpus();
    } catch (const Error& error) {
      for (GpuStatus& gpu : gpus) append_unique(gpu.faults, error.what());
    }
  }
}

}  // namespace

struct Monitor::Thread {
  std::jthread thread;
};

Monitor::Monitor(Inventory inventory, std::chrono::milliseconds interval, Callbacks callbacks) {
  if (interval.count() <= 0) reject("a monitor's interval must be above 0");
  auto first = inventory.gpus();
  thread_ = std::make_unique<Thread>(Thread{
      std::jthread(watch, std::move(inventory), std::move(first), interval, std::move(callbacks))});
}

Monitor::~Monitor() = default;

}  // namespace rankbind
