#include "kiln/graph.h"

#include <nanobind/stl/string.h>

#include "bindings/arrays.h"
#include "bindings/bindings.h"
#include "bindings/exprs.h"
#include "support/error.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

Tensor add_input(GraphBuilder& graph, const std::string& name, const OneOrMore<Expr>& shape,
                 nb::handle dtype) {
  return graph.input(name, as_list(shape), to_dtype(dtype));
}

Array copy_of_value(nb::handle value, const std::string& name) {
  return copy_of(to_array(nb::module_::import_("kiln._models").attr("as_array")(value), name));
}

Tensor add_constant(GraphBuilder& graph, const std::string& name, nb::handle value) {
  return graph.constant(name, copy_of_value(value, name));
}

Tensor add_state(GraphBuilder& graph, const std::string& name, nb::handle first_value) {
  return graph.state(name, copy_of_value(first_value, name));
}

std::vector<Tensor> define(GraphBuilder& graph, const std::string& name, const nb::callable& work) {
  return graph.define(name, [&] {
    const nb::object results = work();
    std::vector<Tensor> tensors;
    if (!nb::try_cast(results, tensors)) {
      fail("the work of '{}' must return a list of tensors, not {}", name, nb::repr(results).c_str());
    }
    return tensors;
  });
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::class_<GraphBuilder>(module, "GraphBuilder",
                           "A model of one's own, from inputs, constants and tensor expressions. `compile`, "
                           "`emit` and `tune` take it as they take an ONNX model.")
      .def(nb::init<bool>(), nb::kw_only(), "trust_sizes"_a = false)
      .def("input", add_input, "name"_a, "shape"_a, "dtype"_a = "float32",
           "An input, which a run is given by `name`.")
      .def("constant", add_constant, "name"_a, "value"_a, "A weight. The array is copied.")
      .def("node", &GraphBuilder::node, "name"_a, "result"_a,
           "Names the work behind `result` that has no name yet, for profiles and errors. Returns `result`.")
      .def("output", &GraphBuilder::output, "name"_a, "result"_a, "Makes a tensor an output of the model.")
      .def("state", add_state, "name"_a, "first_value"_a, "An input that a stream holds from run to run.")
      .def("update", &GraphBuilder::update, "state"_a, "next"_a, "Gives a state its next value.")
      .def("define", define, "name"_a, "work"_a,
           "`node`, for the list of tensors that `work()` returns. What its operators cannot prove of their "
           "sizes, each run checks.")
      .def("require", &GraphBuilder::require, "condition"_a, "message"_a,
           "Has each run check a condition on dimensions or single elements.")
      .def("require_range", &GraphBuilder::require_range, "values"_a, "low"_a, "high"_a, "what"_a,
           "Has each run check that integers lie from `low`, which is at most 0, to `high`.")
      .def("require_divisor", &GraphBuilder::require_divisor, "divisor"_a,
           "Has each run check that no integer is zero.")
      .def("size", &GraphBuilder::size, "value"_a, "min"_a, "max"_a,
           "A dimension that each run reads from an int64 expression over tensors.")
      .def("random_seed", &GraphBuilder::random_seed, "An int64 scalar that each run draws anew.")
      .attr("__module__") = "kiln";
}

}  // namespace kiln::python
