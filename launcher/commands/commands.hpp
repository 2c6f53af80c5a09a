#pragma once

#include <span>

#include "base/text.hpp"

namespace rankbind {

/// The whole program. It prints any error, and returns the exit status.
int rankbind_main(const Words& arguments);

// Each takes the words after its name, and returns the exit status.
int run_command(std::span<const std::string> words);
int plan_command(std::span<const std::string> words);
int check_command(std::span<const std::string> words);
int doctor_command(std::span<const std::string> words);
int bench_command(std::span<const std::string> words);
int status_command(std::span<const std::string> words);
int topo_command(std::span<const std::string> words);
int gpus_command(std::span<const std::string> words);
int queue_command(std::span<const std::string> words);

}  // namespace rankbind
