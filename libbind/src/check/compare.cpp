#include "check/compare.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "check/advice.hpp"
#include "plan/shares.hpp"
#include "rankbind/error.hpp"

namespace rankbind {
namespace {

bool matches(const IdSet& wanted, const IdSet& actual, Match match) {
  return match == Match::within ? wanted.includes(actual) : wanted == actual;
}

std::string setting(const std::string& name, const std::optional<std::string>& value) {
  return value ? name + "=" + *value : name + " unset";
}

/// A saved plan may have UUIDs where a launch now writes indices.
bool masks_show_same_gpus(const ExpectedGpus& wanted, const Observation& seen) {
  Environment saved;
  for (const auto& [name, value] : wanted.masks) {
    if (value) saved.emplace(name, *value);
  }
  try {
    const auto devices = visible_gpus(seen.topology, saved).devices;
    return !devices.empty() && devices == visible_gpus(seen.topology, seen.environment).devices;
  } catch (const InputError&) {
    return false;
  }
}

/// `used` is the verdict on what the process's mask and open files say of the expected GPUs.
Check compare_gpu(const Expectation& expected, const Observation& seen, const Check& used) {
  const auto& [wanted, caveat] = expected.gpu;
  const bool use_fails = used.status == Status::fail;
  if (wanted.masks.empty()) return wanted.ids.empty() && !use_fails ? caveat.value_or(used) : used;

  auto changed = std::ranges::find_if(wanted.masks, [&](const auto& mask) {
    return lookup(seen.environment, mask.first) != mask.second;
  });
  if (expected.match != Match::exact && masks_show_same_gpus(wanted, seen)) {
    changed = wanted.masks.end();
  }
  // A program that no rankbind started has no RANKBIND_DEVICE, and we cannot see its choice.
  const auto device = number_in(seen.environment, "RANKBIND_DEVICE");
  if (changed == wanted.masks.end() && device && wanted.device && device != wanted.device) {
    return {Status::fail,
            fmt::format("RANKBIND_DEVICE={}", *wanted.device),
            fmt::format("RANKBIND_DEVICE={}", *device),
            {"it selects another of the mask's GPUs than the plan's",
             "launch it with the plan's options"}};
  }
  // A program can ignore even an exact mask, which its open files then show. Where the mask may be
  // spelled freely, its text counts only if it shows more GPUs than the rank's, or none that we
  // know.
  const bool use_decides = expected.match == Match::exact
                               ? use_fails && !open_gpus(seen).empty()
                               : !wanted.ids.empty() && used.status != Status::skipped;
  if (use_decides) return used;
  if (changed == wanted.masks.end()) return {Status::pass, wanted.listed, wanted.listed};
  const auto& [name, value] = *changed;
  return {Status::fail, setting(name, value), setting(name, lookup(seen.environment, name)),
          advise_on_mask(expected, name)};
}

Check compare_cpu(const Expectation& expected, const Observation& seen, const RankGpus& gpus) {
  const auto& [wanted, caveat] = expected.cpu;
  if (caveat && wanted.empty()) return *caveat;
  if (!seen.applies_affinity) return {Status::unavailable, wanted, seen.cpus, sandbox_advice()};
  if (matches(wanted, seen.cpus, expected.match)) {
    return caveat.value_or(Check{Status::pass, wanted, seen.cpus});
  }
  return {Status::fail, wanted, seen.cpus, advise_on_cpus(expected, seen, gpus)};
}

Check compare_memory(const Expectation& expected, const Observation& seen, const RankGpus& gpus) {
  const auto& [wanted, caveat] = expected.memory;
  if (caveat && wanted.nodes.empty()) return *caveat;
  const bool exact = expected.match == Match::exact;
  const Value shown = exact ? Value(wanted) : Value(wanted.nodes);
  if (!seen.has_numa) {
    return {Status::unavailable, shown, "", {"this kernel was built without NUMA"}};
  }
  if (!seen.policy || (exact && !seen.can_set_policy)) {
    return {Status::unavailable, shown, "", forbidden_policy_advice()};
  }
  const NumaPolicy actual = exact ? *seen.policy : memory_source(seen);
  if (exact ? actual == wanted : matches(wanted.nodes, actual.nodes, expected.match)) {
    return caveat.value_or(Check{Status::pass, shown, actual});
  }
  if (wanted.mode == NumaPolicy::Mode::preferred && wanted.nodes.size() > 1 &&
      !seen.can_prefer_several) {
    return {Status::unavailable,
            shown,
            actual,
            {"Linux before 5.15 cannot prefer several nodes",
             "use --memory strict or interleave, or start a rank for each NUMA node"}};
  }
  return {Status::fail, shown, actual, advise_on_memory(expected, seen, gpus)};
}

}  // namespace

NumaPolicy memory_source(const Observation& seen) {
  NumaPolicy policy = seen.policy.value();
  // Without a policy, a page comes from the node of the CPU that first touches it.
  if (policy.mode == NumaPolicy::Mode::local) {
    policy.nodes = choose_memory(seen.topology, seen.cpus).nodes;
  }
  return policy;
}

Report compare(const Expectation& expected, const Observation& seen) {
  const GpuUse use = find_gpu_use(seen, expected.gpu.value.ids);
  return {seen.member ? std::optional(seen.member->rank) : std::nullopt,
          expected.against,
          compare_gpu(expected, seen, use.check),
          compare_cpu(expected, seen, use.gpus),
          compare_memory(expected, seen, use.gpus),
          compare_network(expected, seen, use.gpus)};
}

}  // namespace rankbind
