#include "ops/reductions/scan.h"

#include <limits>
#include <numbers>

#include "arith/simplify.h"
#include "compute/stage.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/math.h"
#include "ops/views/view.h"

namespace kiln::ops {
namespace {

/// Takes a term into the running result.
using ScanStep = FunctionRef<math::RunningSum(const math::RunningSum&, const Expr& term)>;

/// A serial procedure for each line along `axis`. Its order is fixed, so it carries the rounding error along.
///
/// Compensating every term would make each total wait for four dependent additions. With `run` above 1, which
/// is only for sums, the errors of that many terms are gathered on the side and then folded in, so a total
/// waits for one.
Tensor scan_with(const Tensor& x, int64_t axis, const Expr& identity, ScanStep take, int64_t run,
                 const ScanOptions& options, std::string name) {
  const size_t along = resolve_axis(axis, x.rank());
  const Expr& length = x.shape()[along];
  const Tensor terms = widen(x);
  const Tensor result = placeholder(x.shape(), terms.dtype(), std::move(name));
  const Expr zero = constant(terms.dtype(), 0);

  const auto scan_line = [&](const Indices& line) {
    const auto at = [&](const Expr& step) {
      return spliced(line, along, 0, {options.reverse ? length - 1 - step : step});
    };
    const auto term = [&](const Expr& step) {
      return options.exclusive ? if_then_else(step > 0, terms(at(step - 1)), identity) : terms(at(step));
    };
    const auto local = [&](const char* own) { return make_buffer(own, terms.dtype(), {1}, Scope::Local); };
    const Buffer total = local("total");
    const Buffer error = local("error");
    const auto advance = [&](const Expr& amount) {
      const Expr before = make_var("before", zero->type);
      const math::RunningSum next = take({before, error(0)}, amount);
      return sequence({Let{before, total(0)}, Store{total, {0}, next.total}, Store{error, {0}, next.error}});
    };

    const Expr turn = make_var("turn");
    Stmt body = sequence({advance(term(turn)), Store{result, at(turn), total(0)}});
    if (run > 1) {
      const Expr step = make_var("step");
      const math::RunningSum next = math::add_noting_error(total(0), term(turn * run + step));
      const Stmt add = sequence({Store{error, {0}, error(0) + next.error}, Store{total, {0}, next.total},
                                 Store{result, at(turn * run + step), total(0) + error(0)}});
      body = sequence({loop_nest({{step, min(length - turn * run, run)}}, add), advance(zero)});
    }
    return sequence({Alloc{total}, Alloc{error}, Store{total, {0}, identity}, Store{error, {0}, zero},
                     loop_nest({{turn, simplify(ceil_div(length, run))}}, body)});
  };
  return cast(compute_procedure({result}, spliced(x.shape(), along, 1, {}), scan_line).front(), x.dtype());
}

}  // namespace

Tensor scan(const Tensor& x, int64_t axis, Op op, const ScanOptions& options) {
  constexpr int64_t kRun = 16;
  const bool rounds = op == Op::Add && is_float(x.dtype());
  const auto take = [&](const math::RunningSum& so_far, const Expr& term) {
    if (rounds) return math::add_compensated(so_far, term);
    return math::RunningSum{make(op, {so_far.total, term}), so_far.error};
  };
  return scan_with(x, axis, simple_reducer(op, accumulator_type(x.dtype()))->identity[0], take,
                   rounds ? kRun : 1, options, op == Op::Add ? "cumsum" : "cumprod");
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
  return scan_with(x, axis, nothing, take, 1, {}, "log_cumsum_exp");
}

Tensor cumsum(const Tensor& x, int64_t axis) { return scan(x, axis, Op::Add); }

}  // namespace kiln::ops
