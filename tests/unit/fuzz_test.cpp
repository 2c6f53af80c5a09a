#include <gtest/gtest.h>

#include <cstdint>
#include <filesystem>

#include "os/files.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

// The corpus has the fuzzer's seeds, and each input with which it has found a fault.
TEST(Fuzz, EveryInputOfTheCorpusAndEachOfItsPrefixesIsHandled) {
  int inputs = 0;
  for (const auto& file : std::filesystem::directory_iterator(FUZZ_CORPUS)) {
    const std::string text = rankbind::read_kernel_file(file.path()).value();
    for (std::size_t size = 0; size <= text.size(); ++size) {
      EXPECT_NO_THROW(
          LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(text.data()), size))
          << file.path() << ", " << size << " bytes";
    }
    ++inputs;
  }
  EXPECT_GT(inputs, 0);
}
