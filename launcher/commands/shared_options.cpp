#include "commands/shared_options.hpp"

#include "base/values.hpp"
#include "check/expected_file.hpp"
#include "model/request_options.hpp"
#include "os/files.hpp"
#include "supervise/supervisor.hpp"

namespace rankbind {
namespace {

/// Adds to a placement option what only the command line has.
Option for_command_line(const RequestOption& declared, Placement& placement) {
  const bool is_list = (declared.traits & RequestOption::list) != 0;
  Option option{fmt::format("--{}", declared.name),
                std::string(declared.value),
                std::string(declared.help),
                {},
                Option::places | (is_list ? Option::repeatable : 0U)};
  option.read = [&declared, &placement, values = Words()](const std::string& value) mutable {
    values.push_back(value);
    declared.read(placement.request, join(values));
  };
  if (declared.name == "gpus") option.names.insert(0, "-g,");
  if (declared.name == "gpus-per-rank") option.traits |= Option::per_program;
  // Open MPI 5 respells it so, even among a program's arguments.
  if (declared.name == "bind-to") option.aliases = {"--bindto"};
  return option;
}

void read_plan(Placement& placement, const std::string& path) {
  placement.plan_file = path;
  placement.request.fixed_ranks =
      parse_fixed_ranks(read_user_file(path, "file", largest_expected_file), quote(path));
}

}  // namespace

Options machine_options(Placement& placement) {
  return {{"--topology", "FILE", "hwloc XML or a recording (or RANKBIND_TOPOLOGY)",
           store(placement.topology_file), Option::not_for_ranks},
          {"--no-cache", "", "discover the node afresh (or RANKBIND_NO_CACHE=1)",
           set_to(placement.no_cache, true)}};
}

Options placement_options(Placement& placement, Placed what) {
  using enum Option::Trait;
  Request& request = placement.request;
  Options all{{"-n",
               "N",
               what == Placed::jobs ? "without GPUs, jobs at once; default: one per core"
                                    : "ranks (also -np); default: one per GPU, or per NUMA node",
               store(request.ranks, parse_count),
               places | not_for_ranks | per_program,
               {"-np", "--np"}}};
  for (const RequestOption& option : request_options()) {
    if (what == Placed::ranks || (option.traits & RequestOption::only_for_ranks) == 0) {
      all.push_back(for_command_line(option, placement));
    }
  }
  if (what == Placed::ranks) {
    all.push_back({"--plan", "FILE", "place ranks as a saved 'plan --json' does",
                   [&placement](const std::string& path) { read_plan(placement, path); },
                   places | not_for_ranks});
  }
  for (Option& option : machine_options(placement)) all.push_back(std::move(option));
  all.push_back({"--strict", "", "stop if a binding is degraded or unavailable",
                 set_to(placement.strict, true), for_probes});
  return all;
}

Options host_options(RunOptions& options) {
  using enum Option::Trait;
  return {{"-H,--hosts",
           "LIST",
           "HOST[:RANKS],...: start ranks there through mpirun",
           [&](const auto& list) { add_hosts(options.hosts, list); },
           repeatable | not_for_ranks,
           {"-host", "--host", "-hosts"}},
          {"-f,--hostfile",
           "FILE",
           "the same from a file: HOST, HOST:N or HOST slots=N",
           [&](const auto& path) { add_hostfile(options.hosts, path); },
           not_for_ranks,
           {"-hostfile", "-machinefile", "--machinefile"}},
          {"-N,--ppn",
           "N",
           "ranks on each node",
           store(options.ranks_per_node, parse_count),
           places | not_for_ranks,
           {"-ppn"}}};
}

Option local_size_option(std::optional<int>& local_size, unsigned traits) {
  return {"--local-size", "N", "ranks on this node, if the outer launcher does not say",
          store(local_size, parse_count), traits};
}

Option grace_option(std::chrono::milliseconds& grace) {
  return {"--grace", "TIME",
          fmt::format("from SIGTERM to SIGKILL; default: {} s", default_grace.count()),
          store(grace, parse_duration)};
}

Option svg_option(std::string& path) {
  return {"--svg", "FILE", "also draw the node into an SVG file", store(path)};
}

}  // namespace rankbind
