#include <algorithm>

#include "base/errors.hpp"
#include "base/lists.hpp"
#include "base/messages.hpp"
#include "base/program.hpp"
#include "base/text.hpp"
#include "base/values.hpp"
#include "commands/check_sources.hpp"
#include "commands/commands.hpp"
#include "discover/cuda.hpp"
#include "model/slurm.hpp"
#include "os/files.hpp"
#include "process/membership.hpp"
#include "render/audit_text.hpp"

namespace rankbind {
namespace {

constexpr const char* check_summary =
    "Compare bindings, as the kernel reports them, with their plans. Without a plan,\n"
    "check that a process is near its GPU. By default the process is this one.\n"
    "With placement options, launch ranks that way and check each.";

struct CheckOptions {
  RunOptions run;
  std::vector<pid_t> pids;
  bool all = false;
  bool merge = false;
  Words files;
  CheckCriteria criteria;
  bool cuda = false;
  bool json = false;
  /// The options that a launched probe gets too.
  Words for_probes;
};

void add_pids(std::vector<pid_t>& pids, const std::string& list) {
  // "$(pgrep app)" is one word of several lines.
  std::string words = list;
  std::ranges::replace_if(
      words, [](char letter) { return letter == '\n' || letter == ' '; }, ',');
  for (const auto& word : parse_list(words)) pids.push_back(parse_count(word));
}

void add_options(CommandLine& line, CheckOptions& options) {
  line.section("Other processes");
  line.repeatable_option("--pid", "PID...", "check these running processes",
                         [&](const auto& list) { add_pids(options.pids, list); });
  line.flag("--all", "check every rank and GPU process on this node", options.all);
  line.flag("--merge", "sum up a job's --json lines, from FILEs or stdin", options.merge);
  line.section("What to expect");
  line.option("--expected", "FILE", "a saved plan, or the JSON of rrun's topology_discovery",
              [&](const auto& path) {
                constexpr std::size_t limit = 64 << 20;
                options.criteria.file =
                    parse_expectations(read_user_file(path, "file", limit), quote(path));
              });
  line.option("--gpu-id", "ID", "the GPU that the process should use", [&](const auto& text) {
    options.criteria.gpu_id = parse_count(text, 0);
    if (options.criteria.gpu_id > IdSet::max_id) reject("no node has a GPU {}", text);
  });
  line.flag("--cuda", "ask the CUDA driver which GPU the process would open", options.cuda);
  options.run.placement.add_options(line);
  add_local_size_option(line, options.run.local_size);
  line.section("Output");
  line.flag("--json", "print one line of JSON for each rank", options.json);
}

/// Each way of choosing processes rules out the others, and the options that it would ignore.
void refuse_conflicts(const CommandLine& line) {
  const std::map<std::string, Words> companions{
      {"--pid", {"--expected", "--gpu-id", "--topology", "--no-cache"}},
      {"--all", {"--expected", "--gpu-id", "--topology", "--no-cache"}},
      {"--merge", {}}};
  for (const auto& mode : line.given()) {
    const auto allowed = companions.find(mode.name);
    if (allowed == companions.end()) continue;
    for (const auto& other : line.given()) {
      if (!contains(Words{mode.name, "--json", "--strict"}, other.name) &&
          !contains(allowed->second, other.name)) {
        reject("{} cannot be combined with {}", mode.name, other.name);
      }
    }
  }
}

void parse(std::span<const std::string> words, CheckOptions& options) {
  CommandLine line("rankbind check", "[options] [--pid PID... | --all | --merge [FILE...]]",
                   check_summary);
  add_options(line, options);
  // Options may follow the operands of --pid and --merge.
  for (Words rest = line.parse(words); !rest.empty();
       rest = line.parse(std::span(rest).subspan(1))) {
    if (options.merge) {
      options.files.push_back(rest[0]);
    } else if (!options.pids.empty()) {
      add_pids(options.pids, rest[0]);
    } else {
      reject("unexpected argument {}; see 'rankbind check --help'", quote(rest[0]));
    }
  }
  refuse_conflicts(line);
  options.run.places = Placement::any_given(line);
  if (options.cuda) options.criteria.ask_cuda = cuda::ask;
  for (const auto& [name, value, section] : line.given()) {
    if (section != "What to expect" && name != "--strict") continue;
    options.for_probes.push_back(name);
    if (value) options.for_probes.push_back(*value);
  }
}

int conclude(Audit audit, const CheckOptions& options) {
  audit.strict = options.run.placement.strict;
  if (!options.json) {
    print(summary_text(summarise(audit), audit));
  } else if (options.merge) {
    print(summary_json(summarise(audit), audit) + '\n');
  } else {
    for (const Record& record : audit.records) print(record_json(record) + '\n');
    for (const Finding& finding : audit.findings) warn({finding.cause});
  }
  return audit.ok() ? 0 : exit_status::check_failed;
}

int check_probes(const CheckOptions& options) {
  RunOptions probes = options.run;
  const Request& request = probes.placement.request;
  // A rank of another launcher becomes its own probe, and so has nothing to gather.
  const bool launches = request.ranks || !own_membership(request.environment);
  const bool gathers = launches && !options.json;
  probes.command = {own_executable(), "check"};
  probes.command.insert(probes.command.end(), options.for_probes.begin(), options.for_probes.end());
  if (options.json || gathers) probes.command.emplace_back("--json");
  probes.supervision.keep_going = launches;
  probes.is_probe = true;
  return gathers ? conclude(audit_probes(std::move(probes)), options) : run(std::move(probes));
}

int check_self(const CheckOptions& options) {
  const Placement& placement = options.run.placement;
  const Audit audit{{audit_self(placement, options.criteria)}, {}, placement.strict};
  // srun tears lines at 1 KiB, and mpirun at 4.
  const std::size_t longest = slurm::is_task(placement.request.environment) ? 1000 : 4000;
  const Record& record = audit.records[0];
  print(options.json ? record_json(record, longest) + '\n' : record_text(record));
  return audit.ok() ? 0 : exit_status::check_failed;
}

}  // namespace

int check_command(std::span<const std::string> words) {
  CheckOptions options;
  parse(words, options);
  if (options.merge) return conclude(audit_lines(options.files), options);
  if (options.all || !options.pids.empty()) {
    return conclude(audit_running(options.run.placement, options.criteria, options.pids), options);
  }
  return options.run.places ? check_probes(options) : check_self(options);
}

}  // namespace rankbind
