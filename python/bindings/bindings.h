#pragma once

#include <nanobind/nanobind.h>

namespace kiln::python {

namespace nb = nanobind;

// One for each file. python/kiln/_core.pyi declares what they add.
void bind_errors(nb::module_& module);
void bind_model(nb::module_& module);
void bind_compile(nb::module_& module);
void bind_exprs(nb::module_&), bind_tensors(nb::module_&), bind_ops(nb::module_&), bind_handles(nb::module_&), bind_schedule(nb::module_&), bind_rules(nb::module_&);

}  // namespace kiln::python
