#include "module.hpp"

NB_MODULE(_core, module) {
  module.attr("__version__") = RANKBIND_VERSION;
  rankbind::python::add_binding(module);
  rankbind::python::add_gpus(module);
  rankbind::python::add_planning(module);
}
