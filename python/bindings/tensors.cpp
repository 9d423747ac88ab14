#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "bindings/exprs.h"
#include "ir/buffer.h"
#include "ir/printer.h"
#include "kiln/tensor.h"
#include "support/error.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

Expr read(const Tensor& tensor, nb::handle key) {
  OneOrMore<Expr> indices;
  if (!nb::try_cast(key, indices)) {
    fail(
        "'{}' is read one element at a time, at expressions or integers, not at {}\n"
        "  hint: kiln.ops.slice and kiln.ops.gather take parts of a tensor",
        tensor.name(), nb::repr(key).c_str());
  }
  return tensor(as_list(indices));
}

std::vector<Tensor> compute_with(const Shape& shape, const nb::callable& elements, const std::string& name,
                                 const std::vector<std::string>& axis_names) {
  const std::string role = fmt::format("the function of '{}'", name);
  const auto call = [&](const Indices& indices) { return call_for_exprs(elements, nb::cast(indices), role); };
  return compute_tuple(shape, call, name, axis_names);
}

std::vector<Expr> reduce_with(const std::vector<Expr>& values, const OneOrMore<Expr>& axis,
                              const std::vector<Expr>& identity, const nb::callable& combine) {
  return kiln::reduce(values, as_list(axis), identity,
                      [&](const std::vector<Expr>& a, const std::vector<Expr>& b) {
                        return call_for_exprs(combine, nb::make_tuple(a, b), "a reducer");
                      });
}

template <auto reduction>
Expr over_axes(const Expr& value, const OneOrMore<Expr>& axis) {
  return reduction(value, as_list(axis));
}

template <auto search>
std::pair<Expr, Expr> position_and_value(const Expr& value, const Expr& axis) {
  const std::vector<Expr> results = search(value, axis);
  return {results[0], results[1]};
}

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor> type(module, "Tensor", "An input of a program, or a definition. It holds no data.");
  type.def_prop_ro("name", &Tensor::name, "The name of its block, and of its array in a run.")
      .def_prop_ro(
          "dtype", [](const Tensor& tensor) { return to_numpy_dtype(tensor.dtype()); },
          "The element type, as a numpy.dtype.")
      .def_prop_ro(
          "shape", [](const Tensor& tensor) { return shape_to_python(tensor.shape()); },
          "An int for each fixed extent, and an Expr for each symbolic one.")
      .def_prop_ro("ndim", &Tensor::rank, "The number of axes.")
      .def("__getitem__", read, "indices"_a.none(), "Reads one element.")
      .def("__eq__", &Tensor::operator==, nb::is_operator())
      .def("__hash__", [](const Tensor& tensor) { return tensor->id; })
      .def("__repr__", [](const Tensor& tensor) {
        return fmt::format("<kiln.Tensor {}: {}{}>", tensor.name(), to_string(tensor.dtype()),
                           to_string(tensor.shape()));
      });
  type.attr("__module__") = "kiln";
  // Python would otherwise iterate by reading tensor[0], tensor[1] and so on, without end.
  type.attr("__iter__") = nb::none();
}

void bind_reductions(nb::module_& module) {
  module.def("reduce_axis", &reduce_axis, "extent"_a, "name"_a = "k",
             "A variable that a reduction runs from 0 up to `extent`.");
  module.def("sum", over_axes<sum>, "value"_a, "axis"_a,
             "Adds `value` up over one reduce_axis, or a list of them.");
  module.def("prod", over_axes<prod>, "value"_a, "axis"_a,
             "Multiplies `value` over one reduce_axis, or a list of them.");
  // By keyword only, so that kiln.max(i, k) cannot be mistaken for kiln.maximum(i, k).
  module.def("max", over_axes<reduce_max>, "value"_a, nb::kw_only(), "axis"_a,
             "The greatest `value` over one reduce_axis, or a list of them. For two values, see `maximum`.");
  module.def("min", over_axes<reduce_min>, "value"_a, nb::kw_only(), "axis"_a,
             "The least `value` over one reduce_axis, or a list of them. For two values, see `minimum`.");
  module.def("argmax", position_and_value<argmax>, "value"_a, "axis"_a,
             "The first position of the greatest value, and that value. NaN counts as the greatest.");
  module.def("argmin", position_and_value<argmin>, "value"_a, "axis"_a,
             "The first position of the least value, and that value. NaN counts as the least.");
  module.def("reduce", reduce_with, "values"_a, "axis"_a, "identity"_a, "combine"_a);
}

}  // namespace

void bind_tensors(nb::module_& module) {
  bind_tensor(module);
  module.def(
      "placeholder",
      [](const OneOrMore<Expr>& shape, nb::handle dtype, std::string name) {
        return placeholder(as_list(shape), to_dtype(dtype), std::move(name));
      },
      "shape"_a, "dtype"_a = "float32", "name"_a = "input",
      "An input of a program. A run is given it by `name`.");
  module.def("compute", compute_with, "shape"_a, "elements"_a, "name"_a, "axis_names"_a);
  bind_reductions(module);
}

}  // namespace kiln::python
