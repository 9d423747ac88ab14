#include "ops/reductions/reduce.h"

#include <limits>

#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/views/view.h"

namespace kiln::ops {
namespace {

Tensor find_extreme(const Tensor& x, int64_t axis, bool keep_dims, Reduction position, std::string name) {
  require(x.shape()[resolve_axis(axis, x.rank())] > 0, "axis {} is empty, so it has no extreme value", axis);
  return reduce_tensor(x, {axis}, keep_dims, position, std::move(name));
}

}  // namespace

Tensor reduce_over(const Shape& shape, const Axes& axes, bool keep_dims, Reduction reduction,
                   FunctionRef<Expr(const Indices&)> element, std::string name) {
  const std::vector<bool> is_reduced = axis_mask(axes, shape.size());
  Shape result;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (keep_dims || !is_reduced[axis]) result.push_back(is_reduced[axis] ? 1 : shape[axis]);
  }
  const auto reduced = [&](const Indices& at) {
    Indices source;
    std::vector<Expr> over;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (is_reduced[axis]) {
        over.push_back(reduce_axis(shape[axis], axes.size() == 1 ? "k" : fmt::format("k{}", over.size())));
        source.push_back(over.back());
      } else {
        source.push_back(at[keep_dims ? axis : axis - over.size()]);
      }
    }
    return over.empty() ? element(source) : reduction(element(source), over);
  };
  return compute(result, reduced, std::move(name));
}

Tensor reduce_tensor(const Tensor& x, const Axes& axes, bool keep_dims, Reduction reduction,
                     std::string name) {
  return reduce_over(
      x.shape(), axes, keep_dims, reduction, [&](const Indices& at) { return x(at); }, std::move(name));
}

Expr reduced_count(const Tensor& x, const Axes& axes) {
  Expr count = 1;
  for (const int64_t axis : axes) count = count * x.shape()[resolve_axis(axis, x.rank())];
  return simplify(count);
}

Tensor reduce_sum(const Tensor& x, const Axes& axes, bool keep_dims) {
  return cast(reduce_tensor(widen(x), axes, keep_dims, sum, "sum"), x.dtype());
}

Tensor reduce_mean(const Tensor& x, const Axes& axes, bool keep_dims) {
  return sum_over_count(x, axes, keep_dims, reduced_count(x, axes));
}

Tensor sum_over_count(const Tensor& x, const Axes& axes, bool keep_dims, const Expr& count) {
  // The mean of narrow integers fits their type, but neither their sum nor their count need do so.
  const DType whole = is_signed(x.dtype()) ? DType::I64 : DType::U64;
  const Tensor sums = reduce_sum(is_integer(x.dtype()) ? cast(x, whole) : widen(x), axes, keep_dims);
  const Expr divisor = cast(sums.dtype(), simplify(count));
  return cast(unary(sums, [&](const Expr& total) { return quotient(total, divisor); }, "mean"), x.dtype());
}

Tensor reduce_prod(const Tensor& x, const Axes& axes, bool keep_dims) {
  return cast(reduce_tensor(widen(x), axes, keep_dims, prod, "prod"), x.dtype());
}

Tensor reduce_max(const Tensor& x, const Axes& axes, bool keep_dims) {
  return reduce_tensor(x, axes, keep_dims, kiln::reduce_max, "max");
}

Tensor reduce_min(const Tensor& x, const Axes& axes, bool keep_dims) {
  return reduce_tensor(x, axes, keep_dims, kiln::reduce_min, "min");
}

Tensor argmax(const Tensor& x, int64_t axis, bool keep_dims) {
  const auto position = [](const Expr& value, const std::vector<Expr>& k) { return argmax(value, k[0])[0]; };
  return find_extreme(x, axis, keep_dims, position, "argmax");
}

Tensor argmin(const Tensor& x, int64_t axis, bool keep_dims) {
  const auto position = [](const Expr& value, const std::vector<Expr>& k) { return argmin(value, k[0])[0]; };
  return find_extreme(x, axis, keep_dims, position, "argmin");
}

Tensor lp_norm(const Tensor& x, int64_t p, FunctionRef<Tensor(const Tensor&)> add_up) {
  if (p < 1) fail("the order of a norm must be positive, but is {}", p);
  const auto order = static_cast<double>(p);
  if (p == 1) return cast(add_up(unary(widen(x), &abs, "abs")), x.dtype());
  // The powers of integers may overflow where their norm does not.
  const Tensor real = cast(x, real_type(x.dtype()));
  const Tensor magnitudes = p % 2 == 0 ? real : unary(real, &abs, "abs");
  return cast(power(add_up(power(magnitudes, order)), 1 / order), x.dtype());
}

Tensor reduce_norm(const Tensor& x, int64_t p, const Axes& axes, bool keep_dims) {
  return lp_norm(x, p, [&](const Tensor& powers) { return reduce_sum(powers, axes, keep_dims); });
}

Tensor reduce_sum_square(const Tensor& x, const Axes& axes, bool keep_dims) {
  return cast(reduce_sum(power(widen(x), 2), axes, keep_dims), x.dtype());
}

Tensor reduce_log_sum(const Tensor& x, const Axes& axes, bool keep_dims) {
  const Tensor sums = reduce_sum(cast(x, real_type(x.dtype())), axes, keep_dims);
  return cast(unary(sums, &log, "log"), x.dtype());
}

Tensor reduce_log_sum_exp(const Tensor& x, const Axes& axes, bool keep_dims) {
  const Tensor real = cast(x, real_type(x.dtype()));
  // Subtracting the maximum prevents overflow, but an infinite one would turn into NaN.
  const auto if_finite = [](const Expr& v) {
    return select(abs(v) < std::numeric_limits<double>::infinity(), v, 0);
  };
  const Tensor shift = unary(reduce_max(real, axes, true), if_finite, "shift");
  const Tensor logs = reduce_log_sum(unary(subtract(real, shift), &exp, "exp"), axes, true);
  const Tensor result = cast(add(logs, shift), x.dtype());
  return keep_dims ? result : squeeze(result, axes);
}

}  // namespace kiln::ops
