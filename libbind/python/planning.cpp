#include "base/counts.hpp"
#include "discover/discover.hpp"
#include "discover/topology_json.hpp"
#include "model/request_options.hpp"
#include "module.hpp"
#include "plan/plan_json.hpp"
#include "process/bind_history.hpp"
#include "render/picture.hpp"
#include "render/plan_text.hpp"
#include "settings/settings.hpp"

namespace rankbind::python {
namespace {

std::string as_keyword(std::string_view name) {
  std::string keyword(name);
  std::ranges::replace(keyword, '-', '_');
  return keyword;
}

/// The node as JSON, and its picture.
std::tuple<std::string, std::string> describe_node(const std::string& file) {
  Discovery discovery{current_environment()};
  const Environment& environment = discovery.environment;
  if (file.empty()) {
    const std::string of_site = Settings::from_files(environment).topology_file(environment);
    if (!of_site.empty()) discovery.file = of_site;
  }
  const Topology topology =
      file.empty() ? describe_machine(discovery) : load_topology(file, environment);
  return {nlohmann::json(topology).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace),
          picture::draw_svg(picture::compose(topology))};
}

/// The plan as JSON, as a table, and as a picture.
std::tuple<std::string, std::string, std::string> plan_node(const std::string& node, bool is_here,
                                                            std::optional<int> ranks,
                                                            const PlacementOptions& options) {
  const auto topology = nlohmann::json::parse(node).get<Topology>();
  Request request = request_with(options);
  request.ranks = ranks;
  request.environment = environment_before_bind_rank();
  Settings settings = Settings::from_files(request.environment);
  for (const auto& [key, value] : options) settings.overrule(key, value);
  fill_defaults(request, settings.request());
  request.environment.merge(settings.variables());
  if (is_here) request.pool = pool_before_binding();
  const Plan result = plan(topology, request);
  return {plan_json(result), plan_text(result),
          picture::draw_svg(picture::compose(topology, result))};
}

}  // namespace

Request request_with(const PlacementOptions& options) {
  Request request;
  for (const auto& [name, value] : options) {
    const RequestOption* option = find_request_option(name);
    if (option == nullptr) {
      Words known;
      for (const RequestOption& one : request_options()) known.push_back(as_keyword(one.name));
      throw nb::type_error(fmt::format("{} is not a placement option{}", quote(as_keyword(name)),
                                       suggestion(as_keyword(name), known))
                               .c_str());
    }
    try {
      const bool is_flag = option->value.empty();
      if (!is_flag || find_choice(value, {"False", "True"}) == 1) option->read(request, value);
    } catch (const InputError& error) {
      throw nb::value_error(fmt::format("{}: {}", as_keyword(name), error.what()).c_str());
    }
  }
  return request;
}

void add_planning(nb::module_& module) {
  module.def("describe_node", describe_node);
  module.def("plan_node", plan_node, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace rankbind::python
