#include <algorithm>

#include "base/lists.hpp"
#include "base/messages.hpp"
#include "base/program.hpp"
#include "base/values.hpp"
#include "commands/apply_settings.hpp"
#include "commands/check_fix.hpp"
#include "commands/commands.hpp"
#include "commands/shared_options.hpp"
#include "discover/cuda.hpp"
#include "model/slurm.hpp"
#include "os/files.hpp"
#include "process/membership.hpp"
#include "process/peers.hpp"
#include "render/audit_summary.hpp"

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
  /// The files to merge, or more process ids.
  Words operands;
  CheckCriteria criteria;
  bool json = false;
  bool fix = false;
  bool dry_run = false;
  /// Another check gathers this one's line, and gives the verdict.
  bool is_probe = false;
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

ExpectedFile read_expected_file(const std::string& path) {
  return parse_expected_file(read_user_file(path, "file", largest_expected_file), quote(path));
}

int parse_gpu_id(std::string_view text) {
  const int id = parse_count_or_zero(text);
  if (id > IdSet::max_id) reject("no node has a GPU {}", text);
  return id;
}

void add_options(CommandLine& line, CheckOptions& options) {
  using enum Option::Trait;
  line.add(
      "Other processes",
      {{"--pid", "PID...", "check these running processes",
        [&](const auto& list) { add_pids(options.pids, list); }, repeatable},
       {"--all", "", "check every rank and GPU process on this node", set_to(options.all, true)},
       {"--fix", "", "with those, rebind what is wrong, and check again",
        set_to(options.fix, true)},
       {"--dry-run", "", "with --fix, only say what it would do", set_to(options.dry_run, true)},
       {"--merge", "", "sum up a job's --json lines, from FILEs or stdin",
        set_to(options.merge, true)}});
  line.add("What to expect",
           {{"--expected", "FILE", "a saved plan, or the JSON of rrun's topology_discovery",
             store(options.criteria.file, read_expected_file), for_probes},
            {"--gpu-id", "ID", "the GPU that the process should use",
             store(options.criteria.gpu_id, parse_gpu_id), for_probes},
            {"--cuda", "", "ask the CUDA driver which GPU the process would open",
             [&](const auto&) { options.criteria.ask_cuda = cuda::ask; }, for_probes}});
  line.add("Placement", placement_options(options.run.placement));
  line.add("Placement", {local_size_option(options.run.local_size, places)});
  line.add("Placement", host_options(options.run));
  line.add("",
           {{"--probe", "", "exit with 0 whatever the verdict", set_to(options.is_probe, true)}});
  line.add("Output",
           {{"--json", "", "print one line of JSON for each rank", set_to(options.json, true)}});
  add_settings_options(line);
}

/// Each way of choosing processes rules out the others, and the options that it would ignore.
void refuse_conflicts(const CommandLine& line) {
  const Words for_processes{"--expected", "--gpu-id", "--topology",
                            "--no-cache", "--fix",    "--dry-run"};
  const std::map<std::string, Words> companions{
      {"--pid", for_processes}, {"--all", for_processes}, {"--merge", {}}};
  if (line.has("--fix") && !line.has("--pid") && !line.has("--all")) {
    reject("--fix needs --pid or --all");
  }
  if (line.has("--dry-run") && !line.has("--fix")) reject("--dry-run needs --fix");
  for (const auto& mode : line.given()) {
    const auto allowed = companions.find(mode.name);
    if (allowed == companions.end()) continue;
    for (const auto& other : line.given()) {
      if (!contains(Words{mode.name, "--json", "--strict", "--default", "--no-config"},
                    other.name) &&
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
  line.parse(words, [&](const std::string& word) {
    options.operands.push_back(word);
    return line.has("--merge") || line.has("--pid");
  });
  refuse_conflicts(line);
  const Settings settings = apply_settings(line, options.run.placement);
  options.run.for_ranks.add(settings_for_ranks(settings, line));
  // A probe must judge by this check's settings alone, and print what it is told to.
  options.for_probes.emplace_back("--no-config");
  for (const std::string key : {"strict", "cuda"}) {
    if (settings.all().contains(key)) options.for_probes.push_back("--" + key);
  }
  if (options.all || line.has("--pid")) options.criteria.ask_cuda = nullptr;
  for (const auto& list : options.merge ? Words() : options.operands) add_pids(options.pids, list);
  options.run.places = line.has(Option::places) || !options.run.hosts.empty();
  for (const auto& [name, value, traits] : line.given()) {
    Words given{name};
    if (value) given.push_back(*value);
    if (name == "--expected" && options.run.places) {
      if (!std::filesystem::is_regular_file(*value)) {
        reject("--expected: each probe reads {} itself, so it must be a file and no pipe",
               quote(*value));
      }
      given.back() = std::filesystem::absolute(*value);
    }
    if ((traits & Option::for_probes) != 0) {
      options.for_probes.insert(options.for_probes.end(), given.begin(), given.end());
    }
    const bool places = (traits & Option::places) != 0 || name == "--no-cache";
    if (places && (traits & Option::not_for_ranks) == 0) options.run.for_ranks.add(given);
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
  const bool launches = request.ranks || probes.ranks_per_node || !probes.hosts.empty() ||
                        !own_membership(request.environment);
  Words& command = probes.program.programs.emplace_back().command = {own_executable(), "check"};
  command.insert(command.end(), options.for_probes.begin(), options.for_probes.end());
  if (options.json || launches) command.emplace_back("--json");
  if (launches) command.emplace_back("--probe");
  probes.supervision.keep_going = launches;
  probes.program.is_probe = true;
  return launches ? conclude(audit_probes(std::move(probes)), options) : run(std::move(probes));
}

int check_self(const CheckOptions& options) {
  const Placement& placement = options.run.placement;
  const Audit audit{{audit_self(placement, options.criteria)}, {}, placement.strict};
  // srun tears lines at 1 KiB, and mpirun at 4.
  const std::size_t longest = slurm::is_task(placement.request.environment) ? 1000 : 4000;
  const Record& record = audit.records[0];
  print(options.json ? record_json(record, longest) + '\n' : record_text(record));
  if (audit.ok() || options.is_probe) return 0;
  const auto member = effective_membership(placement.request.environment,
                                           [](const auto& one) { return own_membership(one); });
  if (member) let_peers_report(*member);
  return exit_status::check_failed;
}

}  // namespace

int check_command(std::span<const std::string> words) {
  CheckOptions options{{Placement::from_environment()}};
  parse(words, options);
  if (options.merge) return conclude(audit_lines(options.operands), options);
  if (options.all || !options.pids.empty()) {
    const Placement& placement = options.run.placement;
    if (options.fix) {
      options.pids =
          fix_running(placement, options.criteria, options.pids, {options.dry_run, options.json});
    }
    return conclude(audit_running(placement, options.criteria, options.pids).audit, options);
  }
  return options.run.places ? check_probes(options) : check_self(options);
}

}  // namespace rankbind
