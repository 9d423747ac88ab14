#include "bindings/bindings.h"

NB_MODULE(_core, module) {
  using namespace kiln::python;
  module.doc() = "The native half of the kiln package. Only what kiln exports is public.";
  module.attr("__version__") = KILN_VERSION;
  bind_errors(module);
  bind_model(module);
  for (const auto bind : {bind_exprs, bind_tensors, bind_ops, bind_handles, bind_schedule, bind_rules}) bind(module);
  bind_compile(module);
}
