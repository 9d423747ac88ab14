#include "bindings/exprs.h"

#include <nanobind/operators.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <functional>
#include <limits>

#include "bindings/exit.h"
#include "ir/expr.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

nb::object numpy(const char* name) { return nb::module_::import_("numpy").attr(name); }

bool is_boolean(nb::handle value) {
  return PyBool_Check(value.ptr()) || nb::isinstance(value, numpy("bool_"));
}
bool is_real(nb::handle value) {
  return PyFloat_Check(value.ptr()) || nb::isinstance(value, numpy("floating"));
}

bool is_number(nb::handle value) {
  int64_t integer = 0;
  return is_boolean(value) || is_real(value) || (PyIndex_Check(value.ptr()) && nb::try_cast(value, integer));
}

/// A Python or NumPy scalar. Wherever an Expr is wanted, it becomes a literal.
class Number : public nb::object {
  NB_OBJECT_DEFAULT(Number, object, "float", is_number)

  Expr literal() const {
    if (is_boolean(*this)) return static_cast<bool>(nb::bool_(*this));
    return is_real(*this) ? Expr(nb::cast<double>(*this)) : Expr(nb::cast<int64_t>(*this));
  }
};

bool either_is_float(const Expr& a, const Expr& b) { return is_float(a.dtype()) || is_float(b.dtype()); }

// C++ has one division for both kinds of number. Each of Python's two takes only its own kind.
Expr true_divide(const Expr& a, const Expr& b) {
  if (either_is_float(a, b)) return a / b;
  fail(
      "'/' divides floats, but {} and {} are not\n  hint: write '//' to round down, or cast both to a float "
      "type",
      to_string(a), to_string(b));
}

Expr floor_divide(const Expr& a, const Expr& b) {
  if (!either_is_float(a, b)) return a / b;
  fail("'//' divides integers, but {} or {} is a float\n  hint: write kiln.floor(a / b)", to_string(a),
       to_string(b));
}

bool refuse_truth(const Expr& expr) {
  fail(
      "{} has no truth value until the program runs\n"
      "  hint: choose with kiln.if_then_else, kiln.minimum or kiln.maximum, and join conditions with &, | "
      "and ~, as in (0 <= i) & (i < n)",
      to_string(expr));
}

Expr cast_to(const Expr& value, nb::handle dtype) { return cast(to_dtype(dtype), value); }

Expr make_constant(const Expr& value, nb::handle type) {
  const Expr result = cast_to(value, type);
  if (!is_const(value)) fail("a constant is made from a number, not from {}", to_string(value));
  if (is_float(result.dtype())) return result;
  if (is_float(value.dtype()) || result.as_int() != value.as_int()) {
    fail("{} is not a value of {}", to_string(value), to_string(result.dtype()));
  }
  return result;
}

void bind_operators(nb::class_<Expr>& type) {
  const auto add = [&](const std::string& name, auto apply) {
    const auto typed = [apply](const Expr& a, const Expr& b) -> Expr { return apply(a, b); };
    type.def(name.c_str(), typed, nb::is_operator());
  };
  const auto add_both_ways = [&](const std::string& name, auto apply) {
    add("__" + name + "__", apply);
    add("__r" + name + "__", [apply](const Expr& b, const Expr& a) { return apply(a, b); });
  };
  add_both_ways("add", std::plus());
  add_both_ways("sub", std::minus());
  add_both_ways("mul", std::multiplies());
  add_both_ways("truediv", true_divide);
  add_both_ways("floordiv", floor_divide);
  add_both_ways("mod", std::modulus());
  add_both_ways("pow", kiln::pow);
  add_both_ways("and", std::bit_and());
  add_both_ways("or", std::bit_or());
  add_both_ways("xor", std::bit_xor());
  add_both_ways("lshift", [](const Expr& a, const Expr& count) { return a << count; });
  add_both_ways("rshift", [](const Expr& a, const Expr& count) { return a >> count; });

  // Python reflects a comparison itself.
  add("__eq__", std::equal_to());
  add("__ne__", std::not_equal_to());
  add("__lt__", std::less());
  add("__le__", std::less_equal());
  add("__gt__", std::greater());
  add("__ge__", std::greater_equal());

  type.def(-nb::self).def(~nb::self).def("__abs__", &kiln::abs).def("__bool__", refuse_truth);
  // Makes a NumPy scalar on the left hand over to the reflected operator.
  type.attr("__array_ufunc__") = nb::none();
}

void bind_functions(nb::module_& module) {
  module.def(
      "dim", &dim, "name"_a, "min"_a = 0, "max"_a = std::numeric_limits<int32_t>::max(),
      "A size that the inputs decide when the program runs. It lies from `min` to `max`, ends included.");
  module.def("constant", make_constant, "value"_a, "dtype"_a, "A number with a type of its own.");
  module.def("cast", cast_to, "value"_a, "dtype"_a,
             "Converts a value. Floats go to integers by truncation, and saturate; NaN gives 0.");
  module.def("select", &kiln::select, "condition"_a, "if_true"_a, "if_false"_a,
             "Evaluates both sides, and takes one.");
  module.def("if_then_else", &if_then_else, "condition"_a, "if_true"_a, "if_false"_a,
             "Evaluates only the side that is chosen, so the condition may guard a read.");

  module.def("minimum", &kiln::min, "a"_a, "b"_a, "The lesser of two values, or NaN if either is.");
  module.def("maximum", &kiln::max, "a"_a, "b"_a, "The greater of two values, or NaN if either is.");
  module.def("ceil_div", nb::overload_cast<const Expr&, const Expr&>(&ceil_div), "a"_a, "b"_a,
             "Divides by a positive integer, and rounds up.");
  module.def("trunc_div", &trunc_div, "a"_a, "b"_a, "Divides integers, and rounds towards zero.");
  module.def("trunc_mod", &trunc_mod, "a"_a, "b"_a, "The remainder that has the sign of `a`.");
  module.def("pow", &kiln::pow, "base"_a, "exponent"_a, "`base` to the power of `exponent`.");

  module.def("abs", &kiln::abs, "x"_a, "The absolute value.");
  module.def("floor", &kiln::floor, "x"_a, "Rounds a float down.");
  module.def("ceil", &kiln::ceil, "x"_a, "Rounds a float up.");
  module.def("round", &kiln::round, "x"_a,
             "Rounds a float to the nearest whole number, and a half to the even one.");
  module.def("sqrt", &kiln::sqrt, "x"_a, "The square root.");
  module.def("exp", &kiln::exp, "x"_a, "e to the power of `x`.");
  module.def("log", &kiln::log, "x"_a, "The natural logarithm.");
  module.def("tanh", &kiln::tanh, "x"_a, "The hyperbolic tangent.");
  module.def("erf", &kiln::erf, "x"_a, "The Gauss error function.");
  module.def("sigmoid", &kiln::sigmoid, "x"_a, "1 / (1 + exp(-x)).");
  module.def("sin", &kiln::sin, "x"_a, "The sine of an angle in radians.");
  module.def("cos", &kiln::cos, "x"_a, "The cosine of an angle in radians.");
}

}  // namespace

DType to_dtype(nb::handle dtype) {
  const DelayExit delay;
  const nb::object name =
      nb::isinstance<nb::str>(dtype) ? nb::borrow(dtype) : numpy("dtype")(dtype).attr("name");
  return parse_dtype(nb::cast<std::string_view>(name));
}

nb::object to_numpy_dtype(DType dtype) {
  // Importing ml_dtypes teaches NumPy the names of its types.
  if (is_emulated(dtype)) nb::module_::import_("ml_dtypes");
  return numpy("dtype")(to_string(dtype));
}

nb::object extent_to_python(const Expr& extent) {
  const std::optional<int64_t> size = extent.as_int();
  return size ? nb::cast(*size) : nb::cast(extent);
}

nb::tuple shape_to_python(const Shape& shape) { return nb::tuple(nb::cast(map(shape, extent_to_python))); }

std::vector<Expr> call_for_exprs(const nb::callable& function, nb::handle arguments, std::string_view role) {
  const DelayExit delay;
  const nb::object result = function(*arguments);
  OneOrMore<Expr> exprs;
  if (!nb::try_cast(result, exprs)) {
    fail("{} must return expressions or numbers, but it returned {}", role, nb::repr(result).c_str());
  }
  return as_list(exprs);
}

void bind_exprs(nb::module_& module) {
  nb::class_<Expr> type(
      module, "Expr",
      "A scalar expression.\n\n"
      "Operands must have one type: nothing is promoted. Only a Python or NumPy number adapts\n"
      "to the other operand; left alone, it is an int64 or a float32.");
  type.def(
          "__init__", [](Expr* self, const Number& value) { new (self) Expr(value.literal()); }, "value"_a)
      .def_prop_ro(
          "dtype", [](const Expr& expr) { return to_numpy_dtype(expr.dtype()); },
          "The type, as a numpy.dtype.")
      .def("astype", cast_to, "dtype"_a, "The same as kiln.cast.")
      .def("__repr__", [](const Expr& expr) { return to_string(expr); })
      .attr("__module__") = "kiln";
  nb::implicitly_convertible<Number, Expr>();
  bind_operators(type);
  bind_functions(module);
}

}  // namespace kiln::python
