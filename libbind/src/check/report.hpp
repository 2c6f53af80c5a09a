#pragma once

#include <array>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace rankbind {

enum class Status {
  pass,
  fail,
  unavailable,  ///< A container forbids it, or the machine has none.
  skipped,      ///< It was not asked for.
};

std::string_view name_of(Status status);

/// The verdict on one resource.
struct Check {
  Status status = Status::skipped;
  std::string expected;
  std::string actual;
  /// The likely cause, for any status but `pass`.
  std::string cause;
  std::string fix;
};

/// The verdict on one process.
struct Report {
  std::optional<int> rank;
  /// Whether it was checked against its own plan, rather than against the topology.
  bool against_plan = false;
  Check gpu, cpu, memory, network;

  [[nodiscard]] std::array<std::pair<std::string_view, const Check*>, 4> checks() const {
    return {{{"gpu", &gpu}, {"cpu", &cpu}, {"memory", &memory}, {"network", &network}}};
  }
  [[nodiscard]] bool any(Status status) const;
  [[nodiscard]] bool ok() const { return !any(Status::fail); }
};

nlohmann::ordered_json check_object(const Check& check);
nlohmann::ordered_json report_object(const Report& report, std::string_view host);

}  // namespace rankbind
