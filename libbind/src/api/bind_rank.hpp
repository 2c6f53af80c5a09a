#pragma once

#include <filesystem>

#include "rankbind/bind.hpp"

namespace rankbind {

/// Everything that the forms of `bind_rank` can be told.
struct RankBinding {
  Request request;
  /// Whether the request says more than which resources to bind.
  bool places = false;
  bool verify = true;

  struct Worker {
    int local_rank = 0;
    int local_size = 1;
  };
  /// For a worker that no launcher numbered.
  std::optional<Worker> worker;
  std::filesystem::path topology_file;
};

RankPlan bind_own_share(RankBinding binding);

/// Takes out of a plan what is not to be bound.
void leave_out(RankPlan& rank, const Resources& bind_to);

}  // namespace rankbind
