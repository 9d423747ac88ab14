#include "ops/check.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/elementwise.h"

namespace kiln::ops {
namespace {

// All but the last two axes.
Shape batch_shape(const Tensor& x) {
  Shape shape = x.shape();
  shape.resize(std::max<size_t>(x.rank(), 2) - 2);
  return shape;
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  check_min_rank(a, 1, "the left operand");
  check_min_rank(b, 1, "the right operand");
  check_same_type({a, b});
  const bool has_rows = a.rank() > 1;
  const bool has_columns = b.rank() > 1;
  const Expr& columns_of_a = a.shape().back();
  const Expr& rows_of_b = b.shape()[has_columns ? b.rank() - 2 : 0];
  require(columns_of_a == rows_of_b,
          "the left operand {} has {} columns, but the right operand {} has {} rows", a.shape(), columns_of_a,
          b.shape(), rows_of_b);

  const Shape batch = broadcast_shapes(batch_shape(a), batch_shape(b));
  Shape shape = batch;
  std::vector<std::string> axis_names;
  for (size_t axis = 0; axis < batch.size(); ++axis) axis_names.push_back(fmt::format("b{}", axis));
  if (has_rows) {
    shape.push_back(a.shape()[a.rank() - 2]);
    axis_names.emplace_back("m");
  }
  if (has_columns) {
    shape.push_back(b.shape().back());
    axis_names.emplace_back("n");
  }

  const Tensor left = widen(a);
  const Tensor right = widen(b);
  const Expr k = reduce_axis(rows_of_b, "k");
  const auto element = [&](const Indices& at) {
    Indices in_a = broadcast_indices(batch_shape(a), batch, at);
    Indices in_b = broadcast_indices(batch_shape(b), batch, at);
    if (has_rows) in_a.push_back(at[batch.size()]);
    in_a.push_back(k);
    in_b.push_back(k);
    if (has_columns) in_b.push_back(at.back());
    return sum(left(in_a) * right(in_b), {k});
  };
  return cast(compute(shape, element, "matmul", axis_names), a.dtype());
}

}  // namespace kiln::ops
