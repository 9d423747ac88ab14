#include "ops/views/generate.h"

#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/views/view.h"

namespace kiln::ops {

Tensor full(const Shape& shape, const Expr& value) {
  check_extents(shape, "the shape");
  return compute(shape, [&](const Indices&) { return value; }, "fill");
}

Tensor vector_of(const std::vector<Expr>& extents, std::string name) {
  const auto element = [&](const Indices& at) {
    Expr value = extents.empty() ? 0 : extents.front();
    for (size_t i = 1; i < extents.size(); ++i) value = select(at[0] == i, extents[i], value);
    return value;
  };
  return compute({extents.size()}, element, std::move(name));
}

Expr range_length(const Expr& start, const Expr& stop, const Expr& step) {
  const auto wide = [&](const Expr& value) {
    return cast(is_float(step.dtype()) ? DType::F64 : DType::I64, value);
  };
  if (!is_float(step.dtype())) return max(-((wide(start) - wide(stop)) / wide(step)), 0);
  return max(cast(DType::I64, ceil((wide(stop) - wide(start)) / wide(step))), 0);
}

Tensor range(const Expr& start, const Expr& step, const Expr& length) {
  const auto wide = [&](const Expr& value) { return cast(accumulator_type(step.dtype()), value); };
  const auto element = [&](const Indices& at) {
    return cast(step.dtype(), wide(start) + wide(at[0]) * wide(step));
  };
  return compute({length}, element, "range");
}

Tensor triangle(const Tensor& x, const Expr& diagonal, bool upper) {
  check_min_rank(x, 2, "the input");
  const auto element = [&](const Indices& at) {
    const Expr offset = at[x.rank() - 1] - at[x.rank() - 2];
    return select(upper ? offset >= diagonal : offset <= diagonal, x(at), constant(x.dtype(), 0));
  };
  return compute(x.shape(), element, "triangle");
}

Tensor one_hot(const Tensor& indices, const Expr& depth, int64_t axis, const Expr& on, const Expr& off) {
  const size_t along = resolve_axis(axis, indices.rank() + 1);
  require(depth >= 0, "the depth {} is negative", depth);
  const auto element = [&](const Indices& at) {
    const Expr index = cast(DType::I64, indices(spliced(at, along, 1, {})));
    return select((index == at[along]) | (index == at[along] - depth), on, off);
  };
  return compute(spliced(indices.shape(), along, 0, {depth}), element, "one_hot");
}

}  // namespace kiln::ops
