#include "onnx/data_checks.h"
#include "onnx/operators.h"
#include "ops/check.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/elementwise.h"
#include "ops/products/determinant.h"
#include "ops/products/einsum.h"
#include "ops/views/view.h"

namespace kiln::onnx {
namespace {

Tensor swap_last_axes(const Tensor& x) {
  return x.rank() < 2 ? x : ops::move_axis(x, x.rank() - 1, x.rank() - 2);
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

// Each row is multiplied by the matrices that its indices choose. Those are read in place, not gathered.
Tensor import_grouped_matmul(Node& node) {
  ops::check_same_type({node.input(0), node.input(1)});
  const Tensor rows = ops::widen(node.input(0));
  const Tensor matrices = ops::widen(node.flag("transB") ? swap_last_axes(node.input(1)) : node.input(1));
  const Tensor indices = ops::cast(node.input(2), DType::I64);
  ops::check_rank(rows, 2, "the input");
  ops::check_rank(matrices, 3, "the weights");
  ops::check_rank(indices, 2, "the indices");
  const Expr& groups = matrices.shape()[0];
  const Expr& columns = matrices.shape()[2];
  ops::check_shape(rows, {indices.shape()[0], matrices.shape()[1]}, "the input");
  ops::require((groups > 0) | (element_count(indices.shape()) == 0), "there is no group to choose");
  check_range(node, indices, 0, simplify(groups - 1), "the group");

  const Expr k = reduce_axis(rows.shape()[1], "k");
  const auto element = [&](const Indices& at) {
    return sum(rows(at[0], k) * matrices(min(max(indices(at[0], at[1]), 0), groups - 1), k, at[2]), {k});
  };
  Tensor result = compute({indices.shape()[0], indices.shape()[1], columns}, element, "grouped_matmul");
  if (node.has_input(3)) {
    ops::check_shape(node.input(3), {groups, columns}, "the bias");
    result = ops::add(result, ops::gather(ops::widen(node.input(3)), indices));
  }
  return ops::cast(result, node.input(0).dtype());
}

Tensor import_einsum(Node& node) {
  return ops::einsum(node.required<std::string_view>("equation"), node.inputs());
}

}  // namespace

OperatorTable linear_operators() {
  return {
      {"Det", [](Node& node) { return ops::determinant(node.input(0)); }},
      {"Einsum", import_einsum},
      {"Gemm", import_gemm},
      {"GroupedMatMul", import_grouped_matmul},
      {"MatMul", [](Node& node) { return ops::matmul(node.input(0), node.input(1)); }},
  };
}

}  // namespace kiln::onnx
