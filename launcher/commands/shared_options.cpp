#include "commands/shared_options.hpp"

#include "base/values.hpp"
#include "model/option_names.hpp"
#include "supervise/supervisor.hpp"

namespace rankbind {
namespace {

template <typename Choice, typename Target>
Option choice_option(const std::string& name, const std::string& help, Target& target) {
  return {name, "MODE", join(choices(Choice{}), "|") + ": " + help,
          store(target, parse_choice<Choice>), Option::places};
}

/// For an option whose default depends on the job.
Option noting(bool& is_given, Option option) {
  option.read = [&is_given, read = option.read](const std::string& value) {
    is_given = true;
    read(value);
  };
  return option;
}

Option::Reader append_to(Words& list) {
  return [&list](const std::string& text) {
    for (auto& entry : parse_list(text)) list.push_back(std::move(entry));
  };
}

/// The first value replaces the default, and later ones add to it.
Option::Reader add_resources(Resources& resources) {
  constexpr Resources nothing{false, false, false};
  return [&resources, nothing, first = true, none = false](const std::string& list) mutable {
    if (std::exchange(first, false)) resources = nothing;
    for (const auto& word : parse_list(list)) {
      if (word == "core" || word == "socket" || word == "numa") {
        reject("{} is mpirun's word; say 'cpu', and see --cores for how cores are divided",
               quote(word));
      }
      find_choice(word, {"cpu", "memory", "network", "all", "none"});
      resources.cpu |= word == "cpu" || word == "all";
      resources.memory |= word == "memory" || word == "all";
      resources.network |= word == "network" || word == "all";
      none |= word == "none";
    }
    if (none && resources != nothing) reject("'none' cannot be combined with other values");
  };
}

CpuSet parse_cpus(std::string_view text) { return CpuSet::parse(join(parse_list(text))); }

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
               {"-np", "--np"}},
              {"-g,--gpus", "LIST", "GPUs, in order: ids, ranges, UUIDs or PCI addresses",
               append_to(request.gpus), places | repeatable}};
  const auto add = [&](const Options& more) { all.insert(all.end(), more.begin(), more.end()); };
  if (what == Placed::ranks) {
    add({noting(placement.states_gpus_per_rank,
                {"--gpus-per-rank", "K", "K GPUs each, the best-connected together; 0 for none",
                 store(request.gpus_per_rank, parse_count_or_zero), places | per_program}),
         noting(placement.states_mapping,
                choice_option<Mapping>("--map", "which ranks share a GPU", request.mapping)),
         choice_option<Visibility>("--visible", "what the GPU mask shows", request.visible)});
  }
  add({choice_option<MaskForm>("--mask-form", "how the GPU mask names GPUs", request.mask_form),
       {"--bind-to",
        "WHAT",
        "cpu|memory|network|all|none; default: all",
        // Open MPI 5 respells it so, even among a program's arguments.
        add_resources(request.bind_to),
        places | repeatable,
        {"--bindto"}},
       choice_option<CoreMode>("--cores", "how to divide cores", request.cores),
       {"--cores-per-rank", "K", "exactly K cores each", store(request.cores_per_rank, parse_count),
        places},
       {"--no-smt", "", "use one thread of each core", set_to(request.smt, false), places},
       {"--cpus", "LIST", "the CPUs to choose from", store(request.cpus, parse_cpus), places},
       choice_option<MemoryPolicy>("--memory", "the memory policy", request.memory),
       {"--nics", "LIST", "the NICs to choose from: names or globs", append_to(request.nics),
        places | repeatable},
       {"--libfabric", "", "also select the NICs through libfabric's variables",
        set_to(request.libfabric, true), places}});
  add(machine_options(placement));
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
