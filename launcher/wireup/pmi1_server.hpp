#pragma once

#include "supervise/event_loop.hpp"
#include "supervise/spawn.hpp"
#include "wireup/pmi1_protocol.hpp"

namespace rankbind {

/// Serves PMI-1 to MPICH and its relatives, over a socket that each rank inherits.
class Pmi1Server {
 public:
  struct Handlers {
    std::function<void(const MpiEvent&)> on_event;
    /// A rank sent something that we cannot serve.
    std::function<void(int rank, const std::string& why)> on_error;
  };

  Pmi1Server(EventLoop& loop, const std::vector<int>& programs, Handlers handlers);
  ~Pmi1Server();

  /// Gives the child its socket and variables. Close the result once the child has started.
  [[nodiscard]] Fd connect(Child& child, int rank);

  /// Handles whatever the rank has sent.
  void read(int rank);

 private:
  struct Client {
    Fd socket;
    std::string unread;
  };

  void serve(int rank, std::string_view line);
  void hang_up(int rank);

  EventLoop& loop_;
  Handlers handlers_;
  /// A pid alone will not do: containers that share /dev/shm have the same ones.
  std::string job_name_;
  Pmi1Protocol protocol_;
  std::vector<Client> clients_;
  /// Reserves a number for the children's end: low enough for select(), and above those that shell
  /// scripts use.
  Fd number_;
};

}  // namespace rankbind
