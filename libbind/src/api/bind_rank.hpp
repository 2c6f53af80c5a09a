#pragma once

#include <filesystem>

#include "rankbind/bind.hpp"

namespace rankbind {

/// Everything that the forms of `bind_rank` can be told.
struct RankBinding {
  Request request;
  /// Whether it is an error if an outer rankbind has placed the process.
  bool places = false;
  bool verify = true;

  struct Worker {
    int local_rank = 0;
    int local_size = 1;
  };
  /// For a worker that no launcher numbered.
  std::optional<Worker> worker;
  std::filesystem::path topology_file;
  /// The options that the caller named, with their values. They overrule the settings files even
  /// where they ask for the default.
  std::map<std::string, std::string> given;
};

RankPlan bind_own_share(RankBinding binding);

/// Takes out of a plan what is not to be bound.
void leave_out(RankPlan& rank, const Resources& bind_to);

}  // namespace rankbind
