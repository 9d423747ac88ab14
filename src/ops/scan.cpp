#include "ops/scan.h"

#include <limits>
#include <numbers>

#include "compute/stage.h"
#include "ops/check.h"
#include "ops/elementwise.h"
#include "ops/math.h"
#include "ops/view.h"

namespace kiln::ops {
namespace {

Tensor scan_with(const Tensor& x, int64_t axis, const Reducer& reducer, const ScanOptions& options,
                 std::string name) {
  const size_t along = resolve_axis(axis, x.rank());
  const Expr& length = x.shape()[along];
  const Tensor terms = widen(x);
  const Tensor result = placeholder(x.shape(), terms.dtype(), std::move(name));

  const auto scan_line = [&](const Indices& line) {
    const auto at = [&](const Expr& step) {
      return spliced(line, along, 0, {options.reverse ? length - 1 - step : step});
    };
    const Expr step = make_var("step");
    const Expr first = options.exclusive ? reducer.identity.front() : terms(at(0));
    const Expr next = reducer({result(at(step))}, {terms(at(options.exclusive ? step : step + 1))}).front();
    const Stmt rest = loop_nest({{step, simplify(length - 1)}}, Store{result, at(step + 1), next});
    return guarded(simplify(length > 0), sequence({Store{result, at(0), first}, rest}));
  };
  return cast(compute_procedure({result}, spliced(x.shape(), along, 1, {}), scan_line).front(), x.dtype());
}

}  // namespace

Tensor scan(const Tensor& x, int64_t axis, Op op, const ScanOptions& options) {
  return scan_with(x, axis, *simple_reducer(op, accumulator_type(x.dtype())), options,
                   op == Op::Add ? "cumsum" : "cumprod");
}

Tensor log_cumsum_exp(const Tensor& x, int64_t axis) {
  check_float(x, "the input");
  const auto add = [](const std::vector<Expr>& a, const std::vector<Expr>& b) {
    // Equal infinities have no difference.
    const Expr excess = select(a[0] == b[0], std::numbers::ln2, math::log1p(exp(-abs(a[0] - b[0]))));
    return std::vector{max(a[0], b[0]) + excess};
  };
  const Expr nothing = constant(accumulator_type(x.dtype()), -std::numeric_limits<double>::infinity());
  return scan_with(x, axis, *make_reducer({nothing}, add), {}, "log_cumsum_exp");
}

Tensor cumsum(const Tensor& x, int64_t axis) { return scan(x, axis, Op::Add); }

}  // namespace kiln::ops
