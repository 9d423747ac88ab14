#include "onnx/operators.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reductions/reduce.h"
#include "ops/reductions/scan.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

OperatorImporter reduction(Tensor (*reduce)(const Tensor&, const ops::Axes&, bool),
                           int64_t axes_input_since = 18) {
  return [=](Node& node) {
    const Tensor x = node.input(0);
    // As in ONNX Runtime, an axis may be named twice, and a scalar takes one that it lacks.
    ops::Axes axes;
    for (const int64_t axis : node.ints_or_attribute(1, "axes", axes_input_since)) {
      if (x.rank() == 0 && (axis == 0 || axis == -1)) continue;
      append_unique(axes, static_cast<int64_t>(ops::resolve_axis(axis, x.rank())));
    }
    const bool reduces_all = !node.flag("noop_with_empty_axes") && axes.empty();
    return reduce(x, reduces_all ? ops::axes_from(0, x.rank()) : axes, node.flag("keepdims", true));
  };
}

/// ONNX leaves the mean of nothing open. It is 0 in ONNX Runtime, on which an exported EmbeddingBag relies.
Tensor mean_or_zero(const Tensor& x, const ops::Axes& axes, bool keep_dims) {
  return ops::sum_over_count(x, axes, keep_dims, max(ops::reduced_count(x, axes), 1));
}

template <int64_t kOrder>
Tensor reduce_norm(const Tensor& x, const ops::Axes& axes, bool keep_dims) {
  return ops::reduce_norm(x, kOrder, axes, keep_dims);
}

OperatorImporter position_of_extreme(Tensor (*find_first)(const Tensor&, int64_t, bool)) {
  return [=](Node& node) {
    const Tensor x = node.input(0);
    const int64_t axis = node.integer("axis", 0);
    const bool keep_dims = node.flag("keepdims", true);
    if (!node.flag("select_last_index")) return find_first(x, axis, keep_dims);
    const Expr last = x.shape()[ops::resolve_axis(axis, x.rank())] - 1;
    const Tensor from_end = find_first(ops::reverse(x, axis), axis, keep_dims);
    return ops::unary(from_end, [&](const Expr& distance) { return last - distance; }, "last_index");
  };
}

OperatorImporter scan(Op op) {
  return [=](Node& node) {
    const Ints axis = node.ints(1);
    if (axis.size() != 1) fail("there must be one axis, not {}", axis.size());
    return ops::scan(node.input(0), axis.front(), op, {node.flag("exclusive"), node.flag("reverse")});
  };
}

}  // namespace

OperatorTable reduction_operators() {
  return {
      {"ArgMax", position_of_extreme(ops::argmax)},
      {"ArgMin", position_of_extreme(ops::argmin)},
      {"CumProd", scan(Op::Mul)},
      {"CumSum", scan(Op::Add)},
      {"LogCumSumExp",
       [](Node& node) { return ops::log_cumsum_exp(node.input(0), node.integer("axis", 0)); }},
      {"ReduceL1", reduction(reduce_norm<1>)},
      {"ReduceL2", reduction(reduce_norm<2>)},
      {"ReduceLogSum", reduction(ops::reduce_log_sum)},
      {"ReduceLogSumExp", reduction(ops::reduce_log_sum_exp)},
      {"ReduceMax", reduction(ops::reduce_max)},
      {"ReduceMean", reduction(mean_or_zero)},
      {"ReduceMin", reduction(ops::reduce_min)},
      {"ReduceProd", reduction(ops::reduce_prod)},
      {"ReduceSum", reduction(ops::reduce_sum, 13)},
      {"ReduceSumSquare", reduction(ops::reduce_sum_square)},
  };
}

}  // namespace kiln::onnx
