#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

// The parts of rankbind._core. The Python package beside them gives them their public form.
namespace rankbind::python {

namespace nb = nanobind;

void add_binding(nb::module_& module);
void add_gpus(nb::module_& module);

}  // namespace rankbind::python
