#include "ops/reductions/scan.h"

#include <limits>
#include <numbers>

#include "compute/stage.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/math.h"
#include "ops/views/view.h"

namespace kiln::ops {
namespace {

/// Takes a term into the running result.
using ScanStep = FunctionRef<math::RunningSum(const math::RunningSum&, const Expr& term)>;

Tensor scan_with(const Tensor& x, int64_t axis, const Expr& identity, ScanStep take,
                 const ScanOptions& options, std::string name) {
  const size_t along = resolve_axis(axis, x.rank());
  const Expr& length = x.shape()[along];
  const Tensor terms = widen(x);
  const Tensor result = placeholder(x.shape(), terms.dtype(), std::move(name));

  const auto scan_line = [&](const Indices& line) {
    const auto at = [&](const Expr& step) {
      return spliced(line, along, 0, {options.reverse ? length - 1 - step : step});
    };
    const Expr step = make_var("step");
    const Buffer error = make_buffer("error", terms.dtype(), {1}, Scope::Local);
    const Stmt first = sequence({Alloc{error}, Store{error, {0}, constant(terms.dtype(), 0)},
                                 Store{result, at(0), options.exclusive ? identity : terms(at(0))}});
    const auto next = take({result(at(step)), error(0)}, terms(at(options.exclusive ? step : step + 1)));
    const Stmt advance = sequence({Store{result, at(step + 1), next.total}, Store{error, {0}, next.error}});
    return guarded(simplify(length > 0),
                   sequence({first, loop_nest({{step, simplify(length - 1)}}, advance)}));
  };
  return cast(compute_procedure({result}, spliced(x.shape(), along, 1, {}), scan_line).front(), x.dtype());
}

}  // namespace

Tensor scan(const Tensor& x, int64_t axis, Op op, const ScanOptions& options) {
  const auto take = [&](const math::RunningSum& so_far, const Expr& term) {
    if (op == Op::Add && is_float(term.dtype())) return math::add_compensated(so_far, term);
    return math::RunningSum{make(op, {so_far.total, term}), so_far.error};
  };
  return scan_with(x, axis, simple_reducer(op, accumulator_type(x.dtype()))->identity[0], take, options,
                   op == Op::Add ? "cumsum" : "cumprod");
}

Tensor log_cumsum_exp(const Tensor& x, int64_t axis) {
  check_float(x, "the input");
  const auto take = [](const math::RunningSum& so_far, const Expr& term) {
    const Expr& total = so_far.total;
    // Equal infinities have no difference.
    const Expr excess = select(total == term, std::numbers::ln2, math::log1p(exp(-abs(total - term))));
    return math::add_compensated({max(total, term), select(total < term, 0, so_far.error)}, excess);
  };
  const Expr nothing = constant(accumulator_type(x.dtype()), -std::numeric_limits<double>::infinity());
  return scan_with(x, axis, nothing, take, {}, "log_cumsum_exp");
}

Tensor cumsum(const Tensor& x, int64_t axis) { return scan(x, axis, Op::Add); }

}  // namespace kiln::ops
