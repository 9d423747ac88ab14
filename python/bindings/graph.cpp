#include "kiln/graph.h"

#include <nanobind/stl/string.h>

#include "bindings/arrays.h"
#include "bindings/bindings.h"
#include "bindings/exprs.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

Tensor add_input(GraphBuilder& graph, const std::string& name, const OneOrMore<Expr>& shape,
                 nb::handle dtype) {
  return graph.input(name, as_list(shape), to_dtype(dtype));
}

Tensor add_constant(GraphBuilder& graph, const std::string& name, nb::handle value) {
  return graph.constant(
      name, copy_of(to_array(nb::module_::import_("kiln._models").attr("as_array")(value), name)));
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::class_<GraphBuilder>(module, "GraphBuilder",
                           "A model of one's own, from inputs, constants and tensor expressions. `compile`, "
                           "`emit` and `tune` take it as they take an ONNX model.")
      .def(nb::init<>())
      .def("input", add_input, "name"_a, "shape"_a, "dtype"_a = "float32",
           "An input, which a run is given by `name`.")
      .def("constant", add_constant, "name"_a, "value"_a, "A weight. The array is copied.")
      .def("node", &GraphBuilder::node, "name"_a, "result"_a,
           "Names the work behind `result` that has no name yet, for profiles and errors. Returns `result`.")
      .def("output", &GraphBuilder::output, "name"_a, "result"_a, "Makes a tensor an output of the model.")
      .attr("__module__") = "kiln";
}

}  // namespace kiln::python
