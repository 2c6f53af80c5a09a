#include "os/kernel.hpp"

#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/mempolicy.h>
#include <array>
#include <thread>

namespace rankbind::kernel {
namespace {

// A policy belongs to one thread, so a thread of its own keeps this from the other tests.
TEST(Kernel, AskingWhatIsSupportedLeavesEvenAPolicysFlagsAlone) {
  if (!memory_policy()) GTEST_SKIP() << "the system forbids memory policies";
  std::jthread([] {
    constexpr int mode = MPOL_INTERLEAVE | MPOL_F_RELATIVE_NODES;
    const unsigned long nodes = 0b110;
    ASSERT_EQ(syscall(SYS_set_mempolicy, mode, &nodes, 64), 0);

    EXPECT_TRUE(supports({NumaPolicy::Mode::strict, {allowed_nodes().first()}}));

    int mode_after = 0;
    std::array<unsigned long, 16> nodes_after{};
    ASSERT_EQ(syscall(SYS_get_mempolicy, &mode_after, nodes_after.data(), 1025, nullptr, 0), 0);
    EXPECT_EQ(mode_after, mode);
    EXPECT_EQ(nodes_after[0], nodes);
  }).join();
}

}  // namespace
}  // namespace rankbind::kernel
