#pragma once

// fmt::format, from the lightest header that has it. It left core.h when base.h came, in fmt 11.
#if __has_include(<fmt/base.h>)
#include <fmt/format.h>
#else
#include <fmt/core.h>
#endif
