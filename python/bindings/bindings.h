#pragma once

#include <nanobind/nanobind.h>

namespace kiln::python {

namespace nb = nanobind;

// One for each file. python/kiln/_core.pyi declares what they add.
void bind_errors(nb::module_& module);
void bind_model(nb::module_& module);
void bind_compile(nb::module_& module);

}  // namespace kiln::python
