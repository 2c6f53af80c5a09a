// Our declarations of NVML, against NVIDIA's own header.

#include <gtest/gtest.h>
#include <nvml.h>

#include <cstddef>
#include <type_traits>

#include "discover/nvml_api.hpp"

namespace rankbind::nvml {
namespace {

/// The type that we declare where NVIDIA declares `Theirs`.
template <typename Theirs>
struct Ours : std::conditional<std::is_enum_v<Theirs>, int, Theirs> {
  static_assert(sizeof(Theirs) == sizeof(typename Ours::type));
};
template <>
struct Ours<nvmlDevice_t> : std::type_identity<Device*> {};
template <>
struct Ours<nvmlDevice_t*> : std::type_identity<Device**> {};
template <>
struct Ours<nvmlPciInfo_t*> : std::type_identity<PciInfo*> {};
template <>
struct Ours<nvmlMemory_t*> : std::type_identity<Memory*> {};
template <>
struct Ours<nvmlUtilization_t*> : std::type_identity<Utilization*> {};
template <typename Result, typename... Args>
struct Ours<Result(Args...)>
    : std::type_identity<typename Ours<Result>::type(typename Ours<Args>::type...)> {};

TEST(NvmlHeader, HasOurFunctionsWithOurSignatures) {
#define CHECK(name, parameters) \
  EXPECT_TRUE((std::is_same_v<Ours<decltype(::name)>::type, Status parameters>)) << #name;
  RANKBIND_NVML_FUNCTIONS(CHECK)
}

TEST(NvmlHeader, HasOurLayoutsAndConstants) {
  EXPECT_EQ(sizeof(PciInfo), sizeof(nvmlPciInfo_t));
  EXPECT_EQ(offsetof(PciInfo, bus_id), offsetof(nvmlPciInfo_t, busId));
  EXPECT_EQ(sizeof(Memory), sizeof(nvmlMemory_t));
  EXPECT_EQ(offsetof(Memory, total), offsetof(nvmlMemory_t, total));
  EXPECT_EQ(offsetof(Memory, free), offsetof(nvmlMemory_t, free));
  EXPECT_EQ(sizeof(Utilization), sizeof(nvmlUtilization_t));
  EXPECT_EQ(offsetof(Utilization, gpu), offsetof(nvmlUtilization_t, gpu));

  EXPECT_EQ(success, NVML_SUCCESS);
  EXPECT_EQ(gpu_is_lost, NVML_ERROR_GPU_IS_LOST);
  EXPECT_EQ(reset_required, NVML_ERROR_RESET_REQUIRED);
  EXPECT_EQ(uncorrected, NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
  EXPECT_EQ(since_driver_load, NVML_VOLATILE_ECC);
  EXPECT_GE(text_size, NVML_DEVICE_UUID_V2_BUFFER_SIZE);
  EXPECT_GE(text_size, NVML_DEVICE_NAME_V2_BUFFER_SIZE);
}

}  // namespace
}  // namespace rankbind::nvml
