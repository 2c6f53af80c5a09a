#include "wireup/pmi1_protocol.hpp"

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "wireup/key_value_line.hpp"

namespace rankbind {
namespace {

std::string look_up(const std::map<std::string, std::string>& table, const std::string& key,
                    std::string_view field) {
  const auto found = table.find(key);
  return found == table.end() ? "rc=-1 msg=not_found"
                              : fmt::format("rc=0 msg=success {}={}", field, found->second);
}

}  // namespace

Pmi1Protocol::Pmi1Protocol(std::vector<int> programs, std::string job_name)
    : programs_(std::move(programs)),
      ranks_(length(programs_)),
      job_name_(std::move(job_name)),
      in_barrier_(ranks_) {
  // From node 0, one node has all the ranks. This is how they know to share memory.
  values_["PMI_process_mapping"] = fmt::format("(vector,(0,1,{}))", ranks_);
}

Pmi1Protocol::Outcome Pmi1Protocol::handle(int rank, std::string_view line) {
  using Kind = MpiEvent::Kind;
  const auto reply = [&](std::string_view text, std::optional<MpiEvent> event = {}) {
    return Outcome{{{rank, fmt::format("cmd={}\n", text)}}, event};
  };
  const KeyValueLine message(line);
  if (message.has("mcmd")) reject("MPI_Comm_spawn needs --mpi mpirun");
  const std::string command = message["cmd"];

  if (command == "init") {
    if (message["pmi_version"] != "1") {
      reject("PMI version {} needs --mpi mpirun", quote(message["pmi_version"]));
    }
    return reply("response_to_init pmi_version=1 pmi_subversion=1 rc=0",
                 MpiEvent{Kind::init, rank});
  }
  if (command == "finalize") return reply("finalize_ack", MpiEvent{Kind::finalize, rank});
  if (command == "abort") {
    const auto code = message.has("exitcode") ? parse_integer(message["exitcode"]) : std::nullopt;
    return {{}, MpiEvent{Kind::abort, rank, code.value_or(1)}};
  }
  if (command == "get_maxes") return reply("maxes kvsname_max=256 keylen_max=64 vallen_max=1024");
  if (command == "get_appnum") return reply(fmt::format("appnum appnum={}", programs_.at(rank)));
  if (command == "get_my_kvsname") return reply("my_kvsname kvsname=" + job_name_);
  if (command == "get_universe_size") return reply(fmt::format("universe_size size={}", ranks_));
  if (command == "get") return reply("get_result " + look_up(values_, message["key"], "value"));
  if (command == "put") {
    values_[message["key"]] = message["value"];
    return reply("put_result rc=0 msg=success");
  }
  if (command == "lookup_name") {
    return reply("lookup_result " + look_up(ports_, message["service"], "port"));
  }
  if (command == "publish_name") {
    const bool is_new = ports_.emplace(message["service"], message["port"]).second;
    return reply(is_new ? "publish_result rc=0 msg=success" : "publish_result rc=-1 msg=exists");
  }
  if (command == "unpublish_name") {
    const bool found = ports_.erase(message["service"]) > 0;
    return reply(found ? "unpublish_result rc=0 msg=success"
                       : "unpublish_result rc=-1 msg=not_found");
  }
  if (command != "barrier_in") reject("the request {} is unknown", quote(command));

  if (in_barrier_.at(rank)) reject("it entered one barrier twice");
  in_barrier_[rank] = true;
  if (++waiting_ < ranks_) return {{}, MpiEvent{Kind::barrier, rank}};
  Outcome outcome{{}, MpiEvent{Kind::barrier_passed, rank}};
  waiting_ = 0;
  in_barrier_.assign(ranks_, false);
  for (int each = 0; each < ranks_; ++each) outcome.replies.emplace_back(each, "cmd=barrier_out\n");
  return outcome;
}

}  // namespace rankbind
