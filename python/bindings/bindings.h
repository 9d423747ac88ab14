#pragma once

#include <nanobind/nanobind.h>

namespace kiln::python {

namespace nb = nanobind;

// One for each file. python/kiln/_core.pyi declares what they add.
void bind_errors(nb::module_& module);
void bind_reports(nb::module_& module);
void bind_cuda_tensor(nb::module_& module);
void bind_model(nb::module_& module);
void bind_exprs(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_library(nb::module_& module);
void bind_embedded(nb::module_& module);
void bind_handles(nb::module_& module);
void bind_schedule(nb::module_& module);
void bind_rules(nb::module_& module);
void bind_compile(nb::module_& module);
void bind_tune(nb::module_& module);
void bind_command(nb::module_& module);
void bind_snapshot(nb::module_& module);
void bind_exit();

}  // namespace kiln::python
