// Converts element types, extents and expressions between C++ and Python.
#pragma once

#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <string_view>
#include <variant>
#include <vector>

#include "bindings/bindings.h"
#include "kiln/expr.h"

namespace kiln::python {

/// A parameter that takes a lone item in place of a list of one.
template <typename Item>
using OneOrMore = std::variant<Item, std::vector<Item>>;

template <typename Item>
std::vector<Item> as_list(const OneOrMore<Item>& items) {
  const Item* lone = std::get_if<Item>(&items);
  return lone != nullptr ? std::vector{*lone} : std::get<std::vector<Item>>(items);
}

/// A name such as "float32", or anything else that numpy.dtype takes.
DType to_dtype(nb::handle dtype);
nb::object to_numpy_dtype(DType dtype);

/// An int if the extent is fixed, and otherwise the expression.
nb::object extent_to_python(const Expr& extent);
nb::tuple shape_to_python(const Shape& shape);

/// The expression, or the sequence of them, that an author's function returns. `role` names the function.
std::vector<Expr> call_for_exprs(const nb::callable& function, nb::handle arguments, std::string_view role);

}  // namespace kiln::python
