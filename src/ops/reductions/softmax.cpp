#include "ops/reductions/softmax.h"

#include <limits>

#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reductions/reduce.h"

namespace kiln::ops {
namespace {

// What the operators below share. Taking the maximum out of each row keeps `exp` from overflowing.
struct Exponentials {
  Tensor logits;
  Tensor peak;
  Tensor values;
  Tensor total;
};

// A peak of minus infinity would make NaN of its row.
Expr finite_peak(const Expr& peak) {
  return select(peak == -std::numeric_limits<double>::infinity(), 0, peak);
}

Exponentials exponentials(const Tensor& x, int64_t axis, bool is_masked = false) {
  check_float(x, "the input");
  const Tensor logits = widen(x);
  const Tensor greatest = reduce_tensor(logits, {axis}, true, kiln::reduce_max, "softmax_max");
  const Tensor peak = is_masked ? unary(greatest, &finite_peak, "softmax_peak") : greatest;
  const Tensor values =
      binary(logits, peak, [](const Expr& v, const Expr& top) { return exp(v - top); }, "softmax_exp");
  return {logits, peak, values, reduce_tensor(values, {axis}, true, sum, "softmax_sum")};
}

}  // namespace

Tensor softmax(const Tensor& x, int64_t axis) {
  const Exponentials row = exponentials(x, axis);
  const Tensor scale = unary(row.total, [](const Expr& total) { return 1 / total; }, "softmax_scale");
  return cast(binary(row.values, scale, std::multiplies(), "softmax"), x.dtype());
}

Tensor masked_softmax(const Tensor& x, int64_t axis) {
  const Exponentials row = exponentials(x, axis, true);
  const auto inverse = [](const Expr& total) { return select(total == 0, 0, 1 / total); };
  return cast(binary(row.values, unary(row.total, inverse, "softmax_scale"), std::multiplies(), "softmax"),
              x.dtype());
}

Tensor log_softmax(const Tensor& x, int64_t axis) {
  const Exponentials row = exponentials(x, axis);
  const Tensor log_total = unary(row.total, &log, "softmax_log");
  const auto value = [](const std::vector<Expr>& v) { return v[0] - v[1] - v[2]; };
  return cast(elementwise({row.logits, row.peak, log_total}, value, "log_softmax"), x.dtype());
}

}  // namespace kiln::ops
