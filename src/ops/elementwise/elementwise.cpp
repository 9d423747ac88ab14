#include "ops/elementwise/elementwise.h"

#include <numbers>

#include "ops/check.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/math.h"
#include "support/containers.h"

namespace kiln::ops {

Tensor elementwise(const std::vector<Tensor>& inputs,
                   const std::function<Expr(const std::vector<Expr>&)>& value, std::string name) {
  Shape shape;
  for (const Tensor& input : inputs) shape = broadcast_shapes(shape, input.shape());
  const auto element = [&](const Indices& at) {
    return value(map(inputs, [&](const Tensor& input) { return read_broadcast(input, shape, at); }));
  };
  return compute(shape, element, std::move(name));
}

Tensor unary(const Tensor& x, FunctionRef<Expr(const Expr&)> value, std::string name) {
  return compute(x.shape(), [&](const Indices& at) { return value(x(at)); }, std::move(name));
}

Tensor binary(const Tensor& a, const Tensor& b, FunctionRef<Expr(const Expr&, const Expr&)> value,
              std::string name) {
  check_same_type({a, b});
  return elementwise({a, b}, [&](const std::vector<Expr>& v) { return value(v[0], v[1]); }, std::move(name));
}

Tensor unary_real(const Tensor& x, FunctionRef<Expr(const Expr&)> value, std::string name) {
  const auto converted = [&](const Expr& v) { return cast(x.dtype(), value(cast(real_type(x.dtype()), v))); };
  return unary(x, converted, std::move(name));
}

Expr quotient(const Expr& a, const Expr& b) { return is_float(a.dtype()) ? a / b : trunc_div(a, b); }

Tensor add(const Tensor& a, const Tensor& b) { return binary(a, b, std::plus(), "add"); }

Tensor subtract(const Tensor& a, const Tensor& b) { return binary(a, b, std::minus(), "subtract"); }

Tensor multiply(const Tensor& a, const Tensor& b) { return binary(a, b, std::multiplies(), "multiply"); }

Tensor divide(const Tensor& a, const Tensor& b) { return binary(a, b, &quotient, "divide"); }

Tensor maximum(const Tensor& a, const Tensor& b) { return binary(a, b, &max, "maximum"); }

Tensor minimum(const Tensor& a, const Tensor& b) { return binary(a, b, &min, "minimum"); }

Tensor where(const Tensor& condition, const Tensor& if_true, const Tensor& if_false) {
  if (condition.dtype() != DType::Bool) {
    fail("the condition must be bool, but is {}", to_string(condition.dtype()));
  }
  check_same_type({if_true, if_false});
  const auto choose = [](const std::vector<Expr>& v) { return select(v[0], v[1], v[2]); };
  return elementwise({condition, if_true, if_false}, choose, "where");
}

Tensor cast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return unary(x, [&](const Expr& v) { return cast(dtype, v); }, "cast");
}

Tensor widen(const Tensor& x) { return cast(x, accumulator_type(x.dtype())); }

Tensor bias_add(const Tensor& x, const Tensor& bias, int64_t axis) {
  check_rank(bias, 1, "the bias");
  check_same_type({x, bias});
  const size_t along = resolve_axis(axis, x.rank());
  require(bias.shape()[0] == x.shape()[along], "the bias has {} elements, but there are {} channels",
          bias.shape()[0], x.shape()[along]);
  return compute(x.shape(), [&](const Indices& at) { return x(at) + bias(at[along]); }, "bias");
}

Tensor relu(const Tensor& x) {
  return unary(x, [](const Expr& v) { return max(v, 0); }, "relu");
}

Tensor sigmoid(const Tensor& x) {
  check_float(x, "the input");
  return unary_real(x, &kiln::sigmoid, "sigmoid");
}

Tensor gelu(const Tensor& x, bool approximate) {
  check_float(x, "the input");
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  const auto value = [&](const Expr& v) {
    const Expr step =
        approximate ? tanh((v + v * v * v * 0.044715) * (sqrt2 * inv_sqrtpi)) : erf(v * (sqrt2 / 2));
    return v * 0.5 * (step + 1);
  };
  return unary_real(x, value, "gelu");
}

Tensor power(const Tensor& base, const Tensor& exponent) {
  const DType real = std::max(real_type(base.dtype()), real_type(exponent.dtype()));
  const auto value = [&](const std::vector<Expr>& v) {
    return cast(base.dtype(), pow(cast(real, v[0]), cast(real, v[1])));
  };
  return elementwise({base, exponent}, value, "pow");
}

Tensor power(const Tensor& base, double exponent) {
  const auto value = [&](const Expr& v) { return math::power(v, exponent); };
  const bool stays_whole = is_integer(base.dtype()) && exponent > 0 && math::is_small_whole(exponent);
  return stays_whole ? unary(base, value, "pow") : unary_real(base, value, "pow");
}

}  // namespace kiln::ops
