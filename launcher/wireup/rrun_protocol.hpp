#pragma once

#include <chrono>
#include <map>
#include <memory>

#include "base/text.hpp"

namespace rankbind {

/// The server's side of the protocol through which RapidsMPF's ranks meet. It does no I/O.
class RrunProtocol {
 public:
  static constexpr std::size_t longest_line = 512;
  static constexpr std::size_t largest_value = std::size_t{64} << 20;
  static constexpr std::size_t largest_store = std::size_t{256} << 20;
  static constexpr std::size_t most_keys = 65536;

  /// Shared, so that a value is held once however many ranks are reading it.
  using Bytes = std::shared_ptr<const std::string>;

  /// What the server must do for one client. Each replaces the client's time limit.
  struct Action {
    int client = 0;
    /// May be null.
    Bytes send;
    /// Close the connection once everything is sent. The client is forgotten already.
    bool close = false;
    /// Call `time_out` if nothing else happens to the client for this long.
    std::optional<std::chrono::milliseconds> time_limit;
  };
  using Actions = std::vector<Action>;

  RrunProtocol(int ranks, std::string token) : ranks_(ranks), token_(std::move(token)) {}

  Actions receive(int client, std::string_view bytes);
  Actions time_out(int client);
  /// Fails the barriers, which can no longer complete.
  Actions rank_ended(int rank);
  void forget(int client);

 private:
  struct Client {
    std::string unread;
    std::optional<int> rank;
    /// "BARRIER", "SYNC", or "GET " and a key. Empty unless it waits for an answer.
    std::string awaits;
  };

  Actions serve_ready_clients();
  /// Returns how many bytes the request had, or 0 if it is not all there. Throws InputError.
  std::size_t serve(int id, Client& client, std::string_view input);
  void put(const std::string& key, std::string_view value);
  void wait(int id, const std::string& event);
  void release(const std::string& event, const std::string& reply, const Bytes& value = {});
  void send(int id, std::string reply, const Bytes& value = {});
  void refuse(int id, std::string_view why);

  int ranks_;
  std::string token_;
  std::map<int, Client> clients_;
  std::map<std::string, Bytes> values_;
  std::size_t stored_ = 0;
  /// The clients that await each event.
  std::map<std::string, std::vector<int>> waiting_;
  std::optional<int> ended_rank_;
  /// Clients that may have a request to serve, and what serving has come to so far.
  std::vector<int> ready_;
  Actions actions_;
};

}  // namespace rankbind
