#include "onnx/operators.h"
#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/elementwise.h"

namespace kiln::onnx {
namespace {

Tensor swap_last_axes(const Tensor& x) {
  if (x.rank() < 2) return x;
  ops::Axes order = ops::axes_from(0, x.rank());
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return ops::transpose(x, order);
}

Tensor scaled(const Tensor& x, double factor) {
  if (factor == 1) return x;
  return ops::unary_real(x, [&](const Expr& value) { return value * factor; }, "scale");
}

Tensor import_gemm(Node& node) {
  ops::check_same_type({node.input(0), node.input(1)});
  const Tensor a = ops::widen(node.input(0));
  const Tensor b = ops::widen(node.input(1));
  if (node.opset() < 29) ops::check_rank(a, 2, "A");
  ops::check_rank(b, 2, "B");
  const Tensor product =
      ops::matmul(node.flag("transA") ? swap_last_axes(a) : a, node.flag("transB") ? swap_last_axes(b) : b);
  Tensor result = scaled(product, node.real("alpha", 1));

  const Tensor c = node.optional_input(2);
  if (const double beta = node.real("beta", 1); c.defined() && beta != 0) {
    ops::check_broadcasts_to(c, result.shape(), "C");
    result = ops::binary(result, scaled(ops::widen(c), beta), std::plus(), "bias");
  }
  return ops::cast(result, node.input(0).dtype());
}

}  // namespace

OperatorTable linear_operators() {
  return {
      {"Gemm", import_gemm},
      {"MatMul", [](Node& node) { return ops::matmul(node.input(0), node.input(1)); }},
  };
}

}  // namespace kiln::onnx
