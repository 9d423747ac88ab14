#include "ops/elementwise/elementwise.h"

#include <limits>

#include "onnx/data_checks.h"
#include "onnx/operators.h"
#include "onnx/wrapping.h"
#include "ops/check.h"
#include "ops/elementwise/math.h"
#include "ops/elementwise/narrow.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

namespace math = ops::math;

using Unary = Expr (*)(const Expr&);
using Binary = Expr (*)(const Expr&, const Expr&);

OperatorImporter unary(Unary value) {
  return [=](Node& node) { return ops::unary(node.input(0), value, node.stage_name()); };
}

OperatorImporter unary_real(Unary value) {
  return [=](Node& node) { return ops::unary_real(node.input(0), value, node.stage_name()); };
}

OperatorImporter binary(Binary value) {
  return [=](Node& node) { return ops::binary(node.input(0), node.input(1), value, node.stage_name()); };
}

OperatorImporter arithmetic(Binary value) {
  return [=](Node& node) {
    return with_wrapping(node, {node.input(0), node.input(1)}, [&](const std::vector<Tensor>& x) {
      return ops::binary(x[0], x[1], value, node.stage_name());
    });
  };
}

Tensor fold(const std::vector<Tensor>& inputs, Binary combine, const std::string& name) {
  Tensor result = inputs.front();
  for (size_t i = 1; i < inputs.size(); ++i) result = ops::binary(result, inputs[i], combine, name);
  return result;
}

OperatorImporter variadic(Binary combine) {
  return [=](Node& node) { return fold(node.inputs(), combine, node.stage_name()); };
}

Tensor wide_sum(const std::vector<Tensor>& inputs) {
  ops::check_same_type(inputs);
  return fold(map(inputs, ops::widen), operator+, "sum");
}

Tensor import_sum(Node& node) { return ops::cast(wide_sum(node.inputs()), node.input(0).dtype()); }

Tensor import_mean(Node& node) {
  const auto mean = [&](const Expr& total) { return total / node.input_count(); };
  return ops::cast(ops::unary_real(wide_sum(node.inputs()), mean, "mean"), node.input(0).dtype());
}

Tensor import_div(Node& node) {
  check_divisor(node, node.input(1));
  return ops::binary(node.input(0), node.input(1), &ops::quotient, "div");
}

Tensor import_mod(Node& node) {
  check_divisor(node, node.input(1));
  return ops::binary(node.input(0), node.input(1), node.flag("fmod") ? &trunc_mod : &math::floor_remainder,
                     "mod");
}

Tensor import_pow(Node& node) {
  const auto exponent = node.constant_scalar(1);
  if (!exponent || node.input(1).rank() > node.input(0).rank()) {
    return ops::power(node.input(0), node.input(1));
  }
  const auto power = [&](const std::vector<Tensor>& x) { return ops::power(x[0], *exponent); };
  const bool multiplies = *exponent > 0 && math::is_small_whole(*exponent);
  return multiplies ? with_wrapping(node, {node.input(0)}, power) : power({node.input(0)});
}

Tensor import_bit_shift(Node& node) {
  const auto direction = node.required<std::string_view>("direction");
  const bool left = direction == "LEFT";
  if (!left && direction != "RIGHT") fail("the direction must be LEFT or RIGHT, not '{}'", direction);
  // A count that is out of range shifts every bit out, where the opcode would wrap it round.
  const auto shift = [&](const Expr& x, const Expr& count) {
    const int last_bit = traits(x.dtype()).bits - 1;
    const Expr in_range = (count >= 0) & (count <= last_bit);
    return left ? select(in_range, x << count, 0) : select(in_range, x >> count, x >> last_bit >> 1);
  };
  return ops::binary(node.input(0), node.input(1), shift, "shift");
}

Tensor import_is_inf(Node& node) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const bool positive = node.flag("detect_positive", true);
  const bool negative = node.flag("detect_negative", true);
  const auto detect = [&](const Expr& x) {
    return ((x == kInfinity) & positive) | ((x == -kInfinity) & negative);
  };
  return ops::unary(node.input(0), detect, "is_inf");
}

Tensor convert(Node& node, DType dtype) {
  using enum ops::PowerRounding;
  const bool saturates = node.flag("saturate", true);
  const auto rounding =
      node.choice<ops::PowerRounding>("round_mode", {{"up", Up}, {"down", Down}, {"nearest", Nearest}});
  const Tensor x = node.input(0);
  if (x.dtype() == dtype) return x;
  const auto converted = [&](const Expr& value) {
    if (dtype == DType::F8E8M0) return ops::cast_to_power_of_two(value, rounding, saturates);
    if (is_float(dtype) && size_of(dtype) == 1 && saturates) return ops::cast_saturating(dtype, value);
    if (!is_float(value.dtype()) || !is_integer(dtype) || traits(dtype).bits >= 8) return cast(dtype, value);
    // ONNX leaves open what a float beyond so small an integer gives, but its own cases have 0.
    const Expr whole = cast(DType::I32, value);
    return cast(dtype, select(cast(DType::I32, cast(dtype, whole)) == whole, whole, 0));
  };
  return ops::unary(x, converted, "cast");
}

Tensor import_bit_cast(Node& node) {
  const DType dtype = element_type(node.required<int64_t>("to"));
  // A bool is stored as a byte that holds 0 or 1.
  const auto stored = [](DType type) { return type == DType::Bool ? DType::U8 : type; };
  const auto reread = [&](const Expr& x) {
    return cast(dtype, bitcast(stored(dtype), cast(stored(x.dtype()), x)));
  };
  return ops::unary(node.input(0), reread, "bit_cast");
}

}  // namespace

OperatorTable elementwise_operators() {
  return {
      {"Abs", unary(abs)},
      {"Acos", unary_real(math::acos)},
      {"Acosh", unary_real(math::acosh)},
      {"Add", arithmetic(operator+)},
      {"And", binary(operator&)},
      {"Asin", unary_real(math::asin)},
      {"Asinh", unary_real(math::asinh)},
      {"Atan", unary_real(math::atan)},
      {"Atanh", unary_real(math::atanh)},
      {"BitCast", import_bit_cast},
      {"BitShift", import_bit_shift},
      {"BitwiseAnd", binary(operator&)},
      {"BitwiseNot", unary(operator~)},
      {"BitwiseOr", binary(operator|)},
      {"BitwiseXor", binary(operator^)},
      {"Cast", [](Node& node) { return convert(node, element_type(node.required<int64_t>("to"))); }},
      {"CastLike", [](Node& node) { return convert(node, node.input(1).dtype()); }},
      {"Ceil", unary(ceil)},
      {"Cos", unary_real(cos)},
      {"Cosh", unary_real(math::cosh)},
      {"Div", import_div},
      {"Equal", binary(operator==)},
      {"Erf", unary_real(erf)},
      {"Exp", unary_real(exp)},
      {"Expm1", unary_real(math::expm1)},
      {"Floor", unary(floor)},
      {"Greater", binary(operator>)},
      {"GreaterOrEqual", binary(operator>=)},
      {"Identity", [](Node& node) { return node.operand(0); }},
      {"IsInf", import_is_inf},
      {"IsNaN", unary(is_nan)},
      {"Less", binary(operator<)},
      {"LessOrEqual", binary(operator<=)},
      {"Log", unary_real(log)},
      {"Log1p", unary_real(math::log1p)},
      {"Max", variadic(max)},
      {"Mean", import_mean},
      {"Min", variadic(min)},
      {"Mod", import_mod},
      {"Mul", arithmetic(operator*)},
      {"Neg", unary(operator-)},
      {"Not", unary(operator~)},
      {"Or", binary(operator|)},
      {"Pow", import_pow},
      {"Reciprocal", unary_real([](const Expr& x) { return 1 / x; })},
      {"Round", unary(round)},
      {"Sign", unary(math::sign)},
      {"Sin", unary_real(sin)},
      {"Sinh", unary_real(math::sinh)},
      {"Sqrt", unary_real(sqrt)},
      {"Sub", arithmetic(operator-)},
      {"Sum", import_sum},
      {"Tan", unary_real(math::tan)},
      {"Tanh", unary_real(tanh)},
      {"Where", [](Node& node) { return ops::where(node.input(0), node.input(1), node.input(2)); }},
      {"Xor", binary(operator^)},
  };
}

}  // namespace kiln::onnx
