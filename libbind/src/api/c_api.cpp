#include "base/errors.hpp"
#include "base/text.hpp"
#include "rankbind/bind.hpp"
#include "rankbind/rankbind.h"

namespace rankbind {
namespace {

thread_local std::string last_message;

/// Runs `call`, which returns a result code, and turns what it throws into one.
template <typename Call>
int guarded(Call call) noexcept {
  try {
    last_message.clear();
    return call();
  } catch (const InputError& error) {
    last_message = error.what();
    return RANKBIND_BAD_INPUT;
  } catch (const std::exception& error) {
    last_message = error.what();
    return RANKBIND_FAILED;
  }
}

BindOptions options_of(int flags) {
  if ((flags & ~RANKBIND_ALL) != 0) reject("{} is not a combination of RANKBIND_ flags", flags);
  const auto has = [&](int flag) { return (flags & flag) != 0; };
  return {has(RANKBIND_CPU), has(RANKBIND_MEMORY), has(RANKBIND_NETWORK), has(RANKBIND_VERIFY)};
}

std::optional<int> gpu_of(int gpu_id) {
  return gpu_id == RANKBIND_FROM_MASK ? std::nullopt : std::optional(gpu_id);
}

int check(int gpu_id, const BindOptions& options) {
  const ResourceBinding actual = check_binding(gpu_of(gpu_id));
  const auto gpu = gpu_of(gpu_id) ? gpu_of(gpu_id) : actual.gpu_id;
  if (!gpu) reject("no GPU ID specified, and no GPU mask names one");
  const ExpectedBinding expected = get_expected_binding(*gpu);
  const BindingValidation result = validate_binding(actual, expected);

  Words faults;
  const auto note = [&](bool wrong, const char* what, const std::string& want,
                        const std::string& have) {
    if (wrong) faults.push_back(fmt::format("{}: expected '{}', actual '{}'", what, want, have));
  };
  note(options.cpu && !result.cpu_ok, "cpu", expected.cpu_affinity, actual.cpu_affinity);
  note(options.memory && !result.numa_ok, "memory", NodeSet(expected.memory_binding).str(),
       NodeSet(actual.numa_nodes).str());
  note(options.network && !result.ucx_ok, "network", result.expected_ucx_devices,
       actual.ucx_net_devices);
  last_message = join(faults, "\n");
  return faults.empty() ? RANKBIND_OK : RANKBIND_MISMATCH;
}

}  // namespace
}  // namespace rankbind

using namespace rankbind;

int rankbind_bind(int gpu_id, int flags) {
  return guarded([&] {
    last_message = join(rankbind::bind(gpu_of(gpu_id), options_of(flags)).warnings, "\n");
    return RANKBIND_OK;
  });
}

int rankbind_bind_rank(int flags, int* device) {
  return guarded([&] {
    const RankPlan rank = bind_rank(options_of(flags));
    if (device != nullptr) *device = rank.device.value_or(-1);
    last_message = join(rank.warnings, "\n");
    return RANKBIND_OK;
  });
}

int rankbind_check(int gpu_id, int flags) {
  return guarded([&] { return check(gpu_id, options_of(flags)); });
}

const char* rankbind_message() { return last_message.c_str(); }
