#include "ops/random/random.h"

#include <bit>

#include "onnx/operators.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/views/generate.h"

namespace kiln::onnx {
namespace {

Tensor key_of(Node& node) {
  const auto seed = node.find<double>("seed");
  return ops::random_key(
      node.random_words(seed ? std::optional(std::bit_cast<int64_t>(*seed)) : std::nullopt));
}

using Distribution = Tensor (*)(Node&, const Shape&, DType);

Tensor uniform(Node& node, const Shape& shape, DType dtype) {
  const double low = node.real("low", 0);
  const double high = node.real("high", 1);
  const auto spread = [&](const Expr& fraction) {
    const Expr number = cast(dtype, cast(ops::accumulator_type(dtype), fraction) * (high - low) + low);
    // Each end gets half a share of the rounding, and the upper one is excluded.
    return select(number == high, low, number);
  };
  return ops::unary(ops::random_uniform(shape, dtype, key_of(node)), spread, "spread");
}

Tensor normal(Node& node, const Shape& shape, DType dtype) {
  const auto spread = [&](const Expr& x) {
    return cast(dtype, x * node.real("scale", 1) + node.real("mean", 0));
  };
  return ops::unary(ops::random_normal(shape, ops::accumulator_type(dtype), key_of(node)), spread, "spread");
}

Tensor draw(Distribution distribution, Node& node, const Shape& shape, DType usual) {
  const DType dtype = node.type("dtype", usual);
  if (!is_float(dtype)) fail("the result must have a floating-point type, not {}", to_string(dtype));
  return distribution(node, shape, dtype);
}

OperatorImporter with_shape(Distribution distribution) {
  return [=](Node& node) {
    return draw(distribution, node, to_shape(node.required<Ints>("shape")), DType::F32);
  };
}

OperatorImporter like_input(Distribution distribution) {
  return [=](Node& node) { return draw(distribution, node, node.input(0).shape(), node.input(0).dtype()); };
}

Tensor import_bernoulli(Node& node) {
  ops::check_float(node.input(0), "the input");
  const Tensor chances = ops::widen(node.input(0));
  const Tensor fractions = ops::random_uniform(chances.shape(), chances.dtype(), key_of(node));
  return ops::cast(ops::binary(fractions, chances, operator<, "bernoulli"),
                   node.type("dtype", node.input(0).dtype()));
}

Tensor import_multinomial(Node& node) {
  const Tensor classes = ops::random_classes(node.input(0), node.integer("sample_size", 1), key_of(node));
  return ops::cast(classes, node.type("dtype", DType::I32));
}

Outputs import_dropout(Node& node) {
  const Tensor x = node.input(0);
  const auto seed = node.find<int64_t>("seed");
  if (!node.has_input(2) || node.constant_scalar(2) == 0) {
    node.ignore("ratio");
    node.ignore_input(1);
    return {x, ops::full(x.shape(), constant(node.opset() < 10 ? x.dtype() : DType::Bool, 1))};
  }
  ops::check_float(x, "the input");
  const Expr given = node.has_input(1) ? cast(DType::F32, node.scalar(1)) : 0.5;
  const Expr ratio = select(cast(DType::Bool, node.scalar(2)), given, 0.0);
  ops::require(node.read_truth((ratio >= 0) & (ratio < 1)), "the ratio must be at least 0, and less than 1");
  const Tensor fractions =
      ops::random_uniform(x.shape(), DType::F32, ops::random_key(node.random_words(seed)));
  const Tensor is_kept =
      ops::unary(fractions, [&](const Expr& fraction) { return fraction >= ratio; }, "mask");
  const auto scaled = [&](const std::vector<Expr>& v) {
    const DType real = ops::accumulator_type(x.dtype());
    return cast(x.dtype(), cast(real, v[0]) * cast(real, v[1]) / (1 - cast(real, ratio)));
  };
  return {ops::elementwise({x, is_kept}, scaled, "dropout"), is_kept};
}

}  // namespace

OperatorTable random_operators() {
  return {
      {"Bernoulli", import_bernoulli},
      {"Dropout", import_dropout},
      {"Multinomial", import_multinomial},
      {"RandomNormal", with_shape(normal)},
      {"RandomNormalLike", like_input(normal)},
      {"RandomUniform", with_shape(uniform)},
      {"RandomUniformLike", like_input(uniform)},
  };
}

}  // namespace kiln::onnx
