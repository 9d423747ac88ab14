#include "ops/indexing/selection.h"

#include "onnx/operators.h"
#include "ops/check.h"
#include "ops/indexing/sort.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"

namespace kiln::onnx {
namespace {

/// With no axis, an operator works on all the elements in a row.
std::pair<Tensor, size_t> input_and_axis(Node& node) {
  const Tensor x = node.input(0);
  const auto axis = node.find<int64_t>("axis");
  if (axis) return {x, ops::resolve_axis(*axis, x.rank())};
  return {ops::reshape(x, {element_count(x.shape())}), 0};
}

Tensor import_compress(Node& node) {
  const auto [x, axis] = input_and_axis(node);
  return ops::compress(x, node.input(1), static_cast<int64_t>(axis), node.count_reader());
}

/// A stable sort by each column, from the last to the first, leaves the rows in lexicographic order.
Tensor sort_rows(Node& node, const Tensor& rows) {
  const Expr& length = rows.shape()[0];
  const Expr& width = rows.shape()[1];
  const auto sorted_by = [&](const Tensor& order, const Expr& column) {
    const Tensor keys = compute({length}, [&](const Indices& at) { return rows(order(at), column); }, "keys");
    const Tensor moves = ops::argsort(keys, 0, ops::Order::Ascending);
    return compute({length}, [&](const Indices& at) { return order(moves(at)); }, "order");
  };
  const Tensor unsorted = compute({length}, [](const Indices& at) { return at[0]; }, "order");
  if (is_int(width, 1)) return sorted_by(unsorted, 0);
  return node.loop(width, {unsorted}, [&](const Expr& step, const std::vector<Tensor>& carried) {
    return Iteration{.carried = {sorted_by(carried[0], width - 1 - step)}};
  })[0];
}

Outputs import_unique(Node& node) {
  const auto [x, axis] = input_and_axis(node);
  const Tensor rows = ops::flatten(ops::move_axis(x, axis, 0), 1);
  const auto [firsts, inverse, counts] =
      ops::distinct_rows(rows, sort_rows(node, rows), !node.flag("sorted", true), node.count_reader());
  return {ops::gather(x, firsts, static_cast<int64_t>(axis)), firsts, inverse, counts};
}

Tensor import_non_max_suppression(Node& node) {
  const Tensor scores = node.input(1);
  const auto threshold = [&](size_t index) { return cast(scores.dtype(), node.scalar(index)); };
  const ops::Suppression options{.limit = node.has_input(2) ? cast(DType::I64, node.scalar(2)) : 0,
                                 .overlap = node.has_input(3) ? threshold(3) : constant(scores.dtype(), 0),
                                 .least_score = node.has_input(4) ? threshold(4) : Expr(),
                                 .is_centred = node.flag("center_point_box")};
  return ops::non_max_suppression(node.input(0), scores, options, node.count_reader());
}

}  // namespace

OperatorTable selection_operators() {
  return {
      {"Compress", import_compress},
      {"NonMaxSuppression", import_non_max_suppression},
      {"NonZero", [](Node& node) { return ops::nonzero(node.input(0), node.count_reader()); }},
      {"Unique", import_unique},
  };
}

}  // namespace kiln::onnx
