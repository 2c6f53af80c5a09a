#pragma once

#include "wireup/mpi_library.hpp"

namespace rankbind {

/// The server's side of the PMI-1 wire protocol, for one node. It does no I/O.
class Pmi1Protocol {
 public:
  static constexpr std::size_t longest_line = 65536;

  struct Outcome {
    /// Whole lines to send, with the rank that each is for.
    std::vector<std::pair<int, std::string>> replies;
    std::optional<MpiEvent> event;
  };

  /// `programs` has the number of each rank's program, for MPI_APPNUM.
  Pmi1Protocol(std::vector<int> programs, std::string job_name);

  /// Handles one line of "key=value" words. Throws InputError if it is no request that we serve.
  Outcome handle(int rank, std::string_view line);

  /// The values that ranks have put.
  [[nodiscard]] const std::map<std::string, std::string>& values() const { return values_; }

 private:
  std::vector<int> programs_;
  int ranks_;
  std::string job_name_;
  std::map<std::string, std::string> values_;
  std::map<std::string, std::string> ports_;
  std::vector<bool> in_barrier_;
  int waiting_ = 0;
};

}  // namespace rankbind
