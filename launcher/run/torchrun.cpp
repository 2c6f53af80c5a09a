#include "run/torchrun.hpp"

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "base/messages.hpp"
#include "os/files.hpp"
#include "os/kernel.hpp"
#include "plan/planner.hpp"

namespace rankbind {
namespace {

/// A bare name, so that each host finds its own.
std::string python_on_path(const Environment& environment) {
  if (auto chosen = lookup(environment, "PYTHON_EXEC")) return std::move(*chosen);
  const std::string path = lookup(environment, "PATH").value_or("/usr/local/bin:/usr/bin:/bin");
  for (const auto directory : split(path, ':')) {
    for (const char* name : {"python3", "python"}) {
      if (search_path(name, {{"PATH", std::string(directory)}})) return name;
    }
  }
  throw Failure(exit_status::not_found, "there is no python3 or python on PATH");
}

bool is_python_script(const Program& program, const Environment& environment) {
  const std::string& name = program.command[0];
  if (!lower_case(name).ends_with(".py")) return false;
  const std::string file = std::filesystem::path(program.directory) / name;
  // Some file systems make every file executable, and sh would then be given this one.
  const auto runnable = search_path(name, environment);
  return path_exists(file) && !(runnable && start_of_file(*runnable).starts_with("#!"));
}

}  // namespace

void put_python_first(Program& program, const TorchrunOptions& options,
                      const Environment& environment) {
  if (options.module && options.no_python) reject("-m needs Python, which --no-python rules out");
  if (!options.module && (options.no_python || !is_python_script(program, environment))) return;
  Words python{python_on_path(environment), "-u"};
  if (options.module) python.emplace_back("-m");
  program.command.insert(program.command.begin(), python.begin(), python.end());
}

int count_ranks(const std::string& nproc_per_node, const Placement& placement) {
  if (const auto number = parse_integer(nproc_per_node)) return *number;
  Request request = placement.request;
  request.ranks.reset();
  request.pool = kernel::affinity();
  const Plan usual = plan(placement.discover().topology, request);
  const bool has_gpus = !usual.ranks[0].gpus.empty();
  if (nproc_per_node == "gpu" && !has_gpus) reject("--nproc-per-node gpu: the job has no GPU here");
  const bool by_cpu = nproc_per_node == "cpu" || (nproc_per_node == "auto" && !has_gpus);
  return by_cpu ? usual.pool.size() : static_cast<int>(usual.ranks.size());
}

Words set_master(Environment& environment, const TorchrunOptions& options, bool meets_others) {
  constexpr const char* address = "MASTER_ADDR";
  constexpr const char* port = "MASTER_PORT";
  if (options.standalone) {
    environment.erase(address);
    environment.erase(port);
    return {};
  }
  if (!options.master_addr.empty()) environment[address] = options.master_addr;
  if (options.master_port) environment[port] = std::to_string(*options.master_port);
  if (!meets_others) return {};

  environment.emplace(port, "29500");  // These are torchrun's defaults.
  if (!environment.emplace(address, "127.0.0.1").second) return {};
  return {"there is no --master-addr, so the nodes can meet only if all are this host"};
}

}  // namespace rankbind
