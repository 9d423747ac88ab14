#include "ops/scan.h"

#include "compute/stage.h"
#include "ops/check.h"
#include "ops/elementwise.h"
#include "ops/view.h"

namespace kiln::ops {

Tensor scan(const Tensor& x, int64_t axis, Op op, const ScanOptions& options) {
  const size_t along = resolve_axis(axis, x.rank());
  const Expr& length = x.shape()[along];
  const Tensor terms = widen(x);
  const Tensor result = placeholder(x.shape(), terms.dtype(), op == Op::Add ? "cumsum" : "cumprod");
  const Expr identity = simple_reducer(op, terms.dtype())->identity.front();

  const auto scan_line = [&](const Indices& line) {
    const auto at = [&](const Expr& step) {
      return spliced(line, along, 0, {options.reverse ? length - 1 - step : step});
    };
    const Expr step = make_var("step");
    const Expr first = options.exclusive ? identity : terms(at(0));
    const Expr next = make(op, {result(at(step)), terms(at(options.exclusive ? step : step + 1))});
    const Stmt rest = loop_nest({{step, simplify(length - 1)}}, Store{result, at(step + 1), next});
    return guarded(simplify(length > 0), sequence({Store{result, at(0), first}, rest}));
  };
  return cast(compute_procedure({result}, spliced(x.shape(), along, 1, {}), scan_line).front(), x.dtype());
}

Tensor cumsum(const Tensor& x, int64_t axis) { return scan(x, axis, Op::Add); }

}  // namespace kiln::ops
