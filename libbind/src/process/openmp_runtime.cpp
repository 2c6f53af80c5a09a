#include "process/openmp_runtime.hpp"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "os/redirect.hpp"

namespace rankbind {
namespace {

/// A mask as the kernel takes it, for as many CPUs as Linux supports.
constexpr int bits_in_word = 64;
using KernelMask = std::array<std::uint64_t, 8192 / bits_in_word>;
std::array<std::atomic<std::uint64_t>, KernelMask().size()> bound_cpus;

/// It runs in forked children, so it neither locks nor allocates.
int set_affinity_within_binding(pid_t thread, std::size_t size, const void* wanted) {
  KernelMask mask{};
  std::memcpy(mask.data(), wanted, std::min(size, sizeof mask));
  bool any = false;
  for (std::size_t word = 0; word < mask.size(); ++word) {
    any |= (mask[word] &= bound_cpus[word]) != 0;
  }
  if (!any) std::ranges::copy(bound_cpus, mask.begin());
  return static_cast<int>(syscall(SYS_sched_setaffinity, thread, sizeof mask, mask.data()));
}

/// Takes the place of syscall(2), whose arguments are passed as these are on x86-64, Arm and POWER.
long filtered_syscall(long number, long first, long second, const void* third, long fourth,
                      long fifth, long sixth) {
  if (number == SYS_sched_setaffinity && third != nullptr) {
    return set_affinity_within_binding(static_cast<pid_t>(first), second, third);
  }
  return syscall(number, first, second, third, fourth, fifth, sixth);
}

}  // namespace

bool confine_openmp_runtime(const CpuSet& cpus) {
  KernelMask mask{};
  for (const int cpu : cpus.ids()) mask.at(cpu / bits_in_word) |= 1ULL << cpu % bits_in_word;
  std::ranges::copy(mask, bound_cpus.begin());
  return std::ranges::all_of(std::array{"libomp", "libiomp"}, [](const char* runtime) {
    return redirect_calls(runtime, "syscall", reinterpret_cast<void*>(filtered_syscall));
  });
}

}  // namespace rankbind
