#include "bindings/bindings.h"

NB_MODULE(_core, module) {
  using namespace kiln::python;
  module.doc() = "The native half of the kiln package. Only what kiln exports is public.";
  module.attr("__version__") = KILN_VERSION;
  bind_errors(module);
  bind_reports(module);
  bind_cuda_tensor(module);
  bind_model(module);
  bind_exprs(module);
  bind_tensors(module);
  bind_graph(module);
  bind_ops(module);
  bind_library(module);
  bind_embedded(module);
  bind_handles(module);
  bind_schedule(module);
  bind_rules(module);
  bind_snapshot(module);
  bind_compile(module);
  bind_tune(module);
  bind_command(module);
  bind_exit();
}
