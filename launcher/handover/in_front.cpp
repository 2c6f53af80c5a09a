#include "handover/in_front.hpp"

#include "base/command_line.hpp"
#include "base/environment.hpp"
#include "base/errors.hpp"
#include "base/lists.hpp"
#include "handover/escape.hpp"
#include "handover/find_launcher.hpp"
#include "handover/launcher_pinning.hpp"
#include "handover/mpirun_command.hpp"
#include "handover/srun_command.hpp"
#include "model/slurm.hpp"
#include "os/scontrol.hpp"

namespace rankbind {
namespace {

/// The others come from variables and settings, which a second rankbind reads for itself.
bool is_users_option(const std::string& word) {
  return is_option(word) && word != "--topology" && word != "--no-config" &&
         !word.starts_with("--setting=");
}

/// Rewrites the user's line.
class LineWrapper {
 public:
  LineWrapper(const Words& command, const Environment& environment, InFrontOptions options)
      : command_(command),
        environment_(environment),
        options_(std::move(options)),
        has_own_options_(std::ranges::any_of(
            options_.for_ranks.options, [](const auto& word) { return is_users_option(word); })),
        launcher_(find_launcher(command, environment).value()),
        dialect_(identify()),
        line_(read_launcher_line(dialect_, std::span(command).subspan(launcher_.arguments))) {
    if (!line_.doubtful_option.empty()) {
      refuse(fmt::format("{} may or may not take a value", quote(line_.doubtful_option)));
    }
    for (const LinePart& part : line_.parts) {
      for (const LineOption& option : part.options) {
        if (needs_own_program(option)) refuse(option.words[0] + " takes the program for itself");
      }
    }
  }

  [[nodiscard]] bool has_program() const {
    return std::ranges::any_of(line_.parts, [](auto& part) { return !part.program.empty(); });
  }

  [[nodiscard]] Dialect dialect() const { return dialect_; }
  LauncherLine& line() { return line_; }

  /// Takes over what the line says of the ranks' GPUs.
  void read_gpu_options(const Placement& placement) {
    if (dialect_ == Dialect::srun || dialect_ == Dialect::torchrun) return;
    Environment common = placement.request.environment;
    std::erase_if(line_.parts[0].options, [&](const LineOption& option) {
      const std::string value = join(option.values, "=");
      if (option.name == "genv") {
        common.erase(value.substr(0, value.find('=')));
        add_entry(common, value);
      }
      if (option.name != "gpus-per-proc" || !parse_integer(value)) return false;
      if (!placement.states_gpus_per_rank) options_.for_ranks.add({"--gpus-per-rank", value});
      return true;
    });
    options_.for_ranks.mark_common_mask(common);
  }

  /// `ours` go before the user's options.
  [[nodiscard]] LauncherCommand wrapped(const Words& ours) const {
    const auto arguments = command_.begin() + static_cast<std::ptrdiff_t>(launcher_.arguments);
    LauncherCommand result{{command_.begin(), arguments}};
    result.add(ours);
    if (dialect_ == Dialect::open_mpi) {
      for (const auto& [wanted, name] : {std::pair(options_.oversubscribe, "oversubscribe"),
                                         {options_.allow_root, "allow-run-as-root"}}) {
        if (wanted && line_.parts[0].find(name) == nullptr) result.add({fmt::format("--{}", name)});
      }
    }
    for (const LinePart& part : line_.parts) {
      if (&part != line_.parts.data()) result.add({":"});
      if (dialect_ == Dialect::torchrun) {
        add_for_torchrun(result, part);
      } else {
        add_part(result, part);
      }
    }
    return result;
  }

 private:
  [[noreturn]] void refuse(const std::string& why) const {
    const bool is_torchs = launcher_.kind == FoundLauncher::Kind::torchrun ||
                           launcher_.arguments > launcher_.start + 1;
    reject("cannot tell where the program starts, as {}; put rankbind before it yourself: '{}'",
           why,
           is_torchs ? "torchrun ... --no-python rankbind [options] python SCRIPT"
                     : printable(command_[launcher_.start]) + " ... rankbind [options] PROGRAM");
  }

  [[nodiscard]] Dialect identify() const {
    if (launcher_.path.empty()) find_program(command_[launcher_.start], environment_);
    using enum FoundLauncher::Kind;
    if (launcher_.kind == srun) return Dialect::srun;
    if (launcher_.kind == torchrun) return Dialect::torchrun;
    const auto dialect =
        launcher_.kind == mpiexec ? dialect_of_mpiexec(launcher_.path) : std::nullopt;
    if (!dialect) {
      refuse(
          fmt::format("the options of {} are not known", quote(command_[launcher_.arguments - 1])));
    }
    return *dialect;
  }

  /// With these the launcher reads its programs from a file, or copies or imports what it runs.
  [[nodiscard]] bool needs_own_program(const LineOption& option) const {
    return contains(Words{"app", "configfile", "multi-prog", "bcast", "preload-binary", "run-path"},
                    option.name) ||
           (dialect_ == Dialect::open_mpi && option.name == "s");
  }

  void add_part(LauncherCommand& result, const LinePart& part) const {
    for (const LineOption& option : part.options) {
      // Open MPI 5 would look for rankbind itself there.
      if (option.name != "path" || dialect_ != Dialect::open_mpi) result.add(option.words);
    }
    if (part.program.empty()) return;
    ForRanks for_ranks = options_.for_ranks;
    if (dialect_ == Dialect::open_mpi) {
      for (const auto& name : for_ranks.variables) result.add({"-x", name});
    }
    const std::string& name = part.program[0];
    if (name.find('/') == std::string::npos) {
      if (const LineOption* path = part.find("path"); path != nullptr && !path->values.empty()) {
        for_ranks.add({"--look-first", path->values[0]});
      }
      // Launchers also find a program in the working directory.
      if (!search_path(name, environment_)) for_ranks.add({"--look-last", "."});
    }
    if (is_rankbind(name)) {
      if (has_own_options_) {
        reject("the line has rankbind twice; give the options to one, and leave out the other");
      }
      return result.add(part.program);
    }
    result.add({own_executable()});
    result.add(escape_words(for_ranks.options, part.program));
  }

  static bool is_rankbind(const std::string& program) {
    return std::filesystem::path(program).filename() == "rankbind";
  }

  /// torchrun would give our program to Python, so we do that ourselves. It passes words on intact.
  void add_for_torchrun(LauncherCommand& result, const LinePart& part) const {
    const auto is_module = [](const LineOption& one) {
      return one.name == "m" || one.name == "module";
    };
    for (const LineOption& option : part.options) {
      if (!is_module(option)) result.add(option.words);
    }
    const bool runs_python = part.find("no-python") == nullptr &&
                             number_in(environment_, "PET_NO_PYTHON").value_or(0) == 0;
    if (runs_python) result.add({"--no-python"});
    result.add({own_executable(), "run"});
    result.add(options_.for_ranks.options);
    result.add({"--"});
    if (runs_python) result.add({python(), "-u"});
    if (std::ranges::any_of(part.options, is_module)) result.add({"-m"});
    result.add(part.program);
  }

  [[nodiscard]] std::string python() const {
    if (auto chosen = lookup(environment_, "PYTHON_EXEC")) return std::move(*chosen);
    if (launcher_.arguments > launcher_.start + 1) return launcher_.path;
    std::string own = python_of_torchrun(launcher_.path);
    if (own.empty()) refuse("torchrun does not say which Python it uses");
    return own;
  }

  const Words& command_;
  const Environment& environment_;
  InFrontOptions options_;
  bool has_own_options_;
  FoundLauncher launcher_;
  Dialect dialect_;
  LauncherLine line_;
};

}  // namespace

int run_in_front(const Placement& placement, const ProgramOptions& program,
                 const InFrontOptions& options) {
  const Words& command = program.programs.front().command;
  const Environment environment = current_environment();
  LineWrapper wrapper(command, environment, options);
  if (!wrapper.has_program()) return LauncherCommand{command}.run(program);

  const Dialect dialect = wrapper.dialect();
  wrapper.read_gpu_options(placement);
  Words ours;
  if (placement.request.bind_to.cpu) {
    const auto [asked, conflicts] = remove_pinning(dialect, wrapper.line(), environment);
    if (!conflicts) ours = pinning_off(dialect);
    if (!asked.empty()) {
      placement.enforce({fmt::format("{} asks the launcher to pin ranks, but rankbind binds them "
                                     "instead; leave that out, or say 'rankbind --bind-to none'",
                                     printable(join(asked, " and ")))},
                        {}, false);
    }
  }
  LauncherCommand result = wrapper.wrapped(ours);
  const bool starts_daemons = dialect != Dialect::srun && dialect != Dialect::torchrun;
  if (starts_daemons && slurm::allocated_nodes(environment) > 1) {
    if (dialect != Dialect::open_mpi) withhold_slurms_mask(result, environment);
    const auto job =
        slurm::gpus_per_task(environment) > 0 ? slurm::ask_for_job(environment) : std::nullopt;
    if (job) show_gpus_to_daemons(*job, result);
  }
  return result.run(program);
}

}  // namespace rankbind
