#include "model/request_options.hpp"

#include <array>

#include "base/counts.hpp"
#include "model/option_names.hpp"

namespace rankbind {
namespace {

template <auto field, auto parse>
void parse_into(Request& request, std::string_view value) {
  request.*field = parse(value);
}

template <auto field, bool constant>
void set_flag(Request& request, std::string_view /*value*/) {
  request.*field = constant;
}

Resources parse_resources(std::string_view list) {
  constexpr Resources nothing{false, false, false};
  Resources resources = nothing;
  const Words words = parse_list(list);
  for (const auto& word : words) {
    if (word == "core" || word == "socket" || word == "numa") {
      reject("{} is mpirun's word; say 'cpu', and see --cores for how cores are divided",
             quote(word));
    }
    find_choice(word, {"cpu", "memory", "network", "all", "none"});
    resources.cpu |= word == "cpu" || word == "all";
    resources.memory |= word == "memory" || word == "all";
    resources.network |= word == "network" || word == "all";
  }
  if (contains(words, "none") && resources != nothing) {
    reject("'none' cannot be combined with other values");
  }
  return resources;
}

CpuSet parse_cpus(std::string_view text) { return CpuSet::parse(join(parse_list(text))); }

void read_threads(Request& request, std::string_view value) {
  request.keep_threads = value == "keep";
  request.threads_as_if_bound = value == "auto";
  request.threads = parse_integer(value);
  if (request.threads.value_or(request.keep_threads || value == "auto" ? 1 : 0) < 1) {
    reject("{} is not a whole number of at least 1, 'keep' or 'auto'", quote(value));
  }
}

SpareCores parse_spare_cores(std::string_view text) {
  if (text == "none" || text == "0") return {};
  const auto parts = split(text, '/');
  if (parts.size() != 2) reject("{} is not K/l3, K/numa, K/socket, K/node or none", quote(text));
  return {parse_count_or_zero(parts[0]), parse_choice<SpareCores::Domain>(lower_case(parts[1]))};
}

using enum RequestOption::Trait;

constexpr auto all_request_options = std::to_array<RequestOption>({
    {"gpus", "LIST", "GPUs, in order: ids, ranges, UUIDs or PCI addresses",
     parse_into<&Request::gpus, parse_list>, list | chooses},
    {"gpus-per-rank", "K", "K GPUs each, the best-connected together; 0 for none",
     parse_into<&Request::gpus_per_rank, parse_count_or_zero>, only_for_ranks | chooses},
    {"tiles", "", "take each tile of an Intel card for a GPU", set_flag<&Request::tiles, true>,
     only_for_ranks | chooses},
    {"map", "MODE", "cyclic|block: which ranks share a GPU",
     parse_into<&Request::mapping, parse_choice<Mapping>>, only_for_ranks | chooses},
    {"visible", "MODE", "own|rotate|all|keep: what the GPU mask shows",
     parse_into<&Request::visible, parse_choice<Visibility>>, only_for_ranks},
    {"mask-form", "MODE", "index|uuid: how the GPU mask names GPUs",
     parse_into<&Request::mask_form, parse_choice<MaskForm>>},
    {"bind-to", "WHAT", "cpu|memory|network|all|none; default: all",
     parse_into<&Request::bind_to, parse_resources>, list},
    {"cores", "MODE", "split|per-gpu|shared|socket: how to divide cores",
     parse_into<&Request::cores, parse_choice<CoreMode>>, chooses},
    {"cores-per-rank", "K", "exactly K cores each",
     parse_into<&Request::cores_per_rank, parse_count>, chooses},
    {"no-smt", "", "use one thread of each core", set_flag<&Request::smt, false>, chooses},
    {"cpus", "LIST", "the CPUs to choose from", parse_into<&Request::cpus, parse_cpus>, chooses},
    {"spare-cores", "K/UNIT", "leave the first K cores of each l3, numa, socket or node",
     parse_into<&Request::spare_cores, parse_spare_cores>, chooses},
    {"threads", "N", "OMP_NUM_THREADS, or 'keep' to leave it; default: the cores", read_threads},
    {"omp-places", "MODE", "cores|threads|none: pin OpenMP's threads within each rank",
     parse_into<&Request::omp_places, parse_choice<OpenMpPlaces>>},
    {"memory", "MODE", "preferred|strict|interleave: the memory policy",
     parse_into<&Request::memory, parse_choice<MemoryPolicy>>, chooses},
    {"nics", "LIST", "the NICs to choose from: names or globs",
     parse_into<&Request::nics, parse_list>, list | chooses},
    {"libfabric", "", "also select the NICs through libfabric's variables",
     set_flag<&Request::libfabric, true>},
});

template <auto... fields>
void fill_fields(Request& request, const Request& defaults) {
  const Request plain;
  ((request.*fields = request.*fields == plain.*fields ? defaults.*fields : request.*fields), ...);
}

}  // namespace

void fill_defaults(Request& request, const Request& defaults) {
  using R = Request;
  request.gpus_are_default = request.gpus.empty();
  request.cpus_are_default = !request.cpus;
  fill_fields<&R::gpus, &R::gpus_per_rank, &R::tiles, &R::mapping, &R::visible, &R::mask_form,
              &R::bind_to, &R::cores, &R::cores_per_rank, &R::smt, &R::cpus, &R::spare_cores,
              &R::threads, &R::keep_threads, &R::threads_as_if_bound, &R::omp_places, &R::memory,
              &R::nics, &R::libfabric>(request, defaults);
}

std::span<const RequestOption> request_options() { return all_request_options; }

bool needs_uuids(const Request& request) {
  const auto is_uuid = [](const auto& name) { return lower_case(name).starts_with("gpu-"); };
  return request.mask_form == MaskForm::uuid || std::ranges::any_of(request.gpus, is_uuid);
}

const RequestOption* find_request_option(std::string_view name) {
  const auto* found = std::ranges::find(all_request_options, name, &RequestOption::name);
  return found != all_request_options.end() ? found : nullptr;
}

}  // namespace rankbind
