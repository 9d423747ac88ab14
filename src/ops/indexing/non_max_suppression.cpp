#include "compute/stage.h"
#include "ops/check.h"
#include "ops/indexing/selection.h"
#include "ops/indexing/sort.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

/// [batch, n, axis, end]: where each box begins and ends along each of the two axes.
Tensor box_edges(const Tensor& boxes, bool is_centred) {
  const auto edge = [&](const Indices& at) {
    const Expr a = boxes(at[0], at[1], at[2]);
    const Expr b = boxes(at[0], at[1], at[2] + 2);
    return is_centred ? select(at[3] == 0, a - b / 2, a + b / 2) : select(at[3] == 0, min(a, b), max(a, b));
  };
  return compute({boxes.shape()[0], boxes.shape()[1], 2, 2}, edge, "edges");
}

Expr overlap_exceeds(const Tensor& edges, const Expr& item, const Expr& a, const Expr& b, const Expr& most) {
  const auto side = [&](const Expr& box, int axis) {
    return edges(item, box, axis, 1) - edges(item, box, axis, 0);
  };
  const auto shared = [&](int axis) {
    return min(edges(item, a, axis, 1), edges(item, b, axis, 1)) -
           max(edges(item, a, axis, 0), edges(item, b, axis, 0));
  };
  const Expr intersection = shared(0) * shared(1);
  const Expr both = side(a, 0) * side(a, 1) + side(b, 0) * side(b, 1) - intersection;
  return (shared(0) > 0) & (shared(1) > 0) & (intersection / both > most);
}

/// For each class, the boxes that are kept, best first, and then -1.
Tensor choose_boxes(const Tensor& edges, const Tensor& scores, const Suppression& options) {
  const Tensor order = argsort(scores, 2, Order::Descending);
  const Tensor chosen = placeholder(scores.shape(), DType::I64, "chosen");
  const Buffer count = make_buffer("count", DType::I64, {1}, Scope::Local);
  const Buffer is_clear = make_buffer("is_clear", DType::Bool, {1}, Scope::Local);
  const auto choose = [&](const Indices& line) {
    const auto at = [&](const Expr& place) { return concatenated(line, {place}); };
    const Expr place = make_var("place");
    const Expr box = make_var("box");
    const Expr kept = make_var("kept");
    const Expr better = make_var("better");
    const Expr is_hidden = overlap_exceeds(edges, line[0], box, chosen(at(better)), options.overlap);
    const Stmt keep_if_clear = sequence({
        Store{is_clear, {0}, true},
        loop_nest({{better, kept}}, guarded(is_hidden, Store{is_clear, {0}, false})),
        guarded(is_clear(0), sequence({Store{chosen, at(kept), box}, Store{count, {0}, kept + 1}})),
    });
    Expr is_candidate = kept < options.limit;
    if (options.least_score.defined()) is_candidate = is_candidate & (scores(at(box)) > options.least_score);
    const Stmt consider =
        sequence({Store{chosen, at(place), int_constant(DType::I64, -1)}, Let{box, order(at(place))},
                  Let{kept, count(0)}, guarded(is_candidate, keep_if_clear)});
    return sequence({Alloc{count}, Alloc{is_clear}, Store{count, {0}, int_constant(DType::I64, 0)},
                     loop_nest({{place, scores.shape()[2]}}, consider)});
  };
  return compute_procedure({chosen}, {scores.shape()[0], scores.shape()[1]}, choose)[0];
}

}  // namespace

Tensor non_max_suppression(const Tensor& boxes, const Tensor& scores, const Suppression& options,
                           const CountReader& read) {
  check_rank(scores, 3, "the scores");
  check_float(scores, "the scores");
  check_same_type({boxes, scores});
  check_shape(boxes, {scores.shape()[0], scores.shape()[2], 4}, "the boxes");

  const Tensor chosen = choose_boxes(box_edges(boxes, options.is_centred), scores, options);
  const auto is_kept = [&](const Indices& at) { return chosen(at) >= 0; };
  const Tensor positions = true_positions(compute(chosen.shape(), is_kept, "is_kept"), read);
  const auto element = [&](const Indices& at) {
    const Indices place = delinearize(positions(at[0]), chosen.shape());
    return select(at[1] == 0, place[0], select(at[1] == 1, place[1], chosen(place)));
  };
  return compute({positions.shape()[0], 3}, element, "selected");
}

}  // namespace kiln::ops
