#pragma once

#include <span>
#include <string>

// Each takes the words after its name, and returns the exit status.
namespace rankbind {

int run_command(std::span<const std::string> words);
int plan_command(std::span<const std::string> words);
int check_command(std::span<const std::string> words);
int topo_command(std::span<const std::string> words);
int gpus_command(std::span<const std::string> words);
int queue_command(std::span<const std::string> words);

}  // namespace rankbind
