// Greedy non-maximum suppression. For each class, a serial procedure takes the boxes in order of score, and
// keeps those that overlap no better one too much. The host then reads how many were kept, and a second
// procedure lists them.
#include "compute/stage.h"
#include "ops/check.h"
#include "ops/indexing/heap.h"
#include "ops/indexing/selection.h"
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

Stmt hide_if_overlapping(const Tensor& edges, const Expr& item, const Expr& a, const Expr& b,
                         const Expr& most, const Buffer& is_clear) {
  const auto side = [&](const Expr& box, int axis) {
    return edges(item, box, axis, 1) - edges(item, box, axis, 0);
  };
  const auto shared = [&](int axis) {
    return min(edges(item, a, axis, 1), edges(item, b, axis, 1)) -
           max(edges(item, a, axis, 0), edges(item, b, axis, 0));
  };
  const Expr intersection = shared(0) * shared(1);
  const Expr both = side(a, 0) * side(a, 1) + side(b, 0) * side(b, 1) - intersection;
  // Most pairs are far apart, and need no division.
  return guarded((shared(0) > 0) & (shared(1) > 0),
                 guarded(intersection / both > most, Store{is_clear, {0}, false}));
}

/// For each class, how many boxes are kept, and a line that ends with those, the best last.
struct Chosen {
  Tensor counts;
  Tensor boxes;

  Expr box(const Indices& line, const Expr& rank) const {
    return boxes(concatenated(line, {boxes.shape()[2] - 1 - rank}));
  }
};

/// Only the boxes whose scores are high enough are ordered, and only as far as the limit needs: they wait in
/// a heap at the start of the line.
Chosen choose_boxes(const Tensor& edges, const Tensor& scores, const Suppression& options,
                    const CountReader& read) {
  const Shape lines = {scores.shape()[0], scores.shape()[1]};
  const Expr& length = scores.shape()[2];
  const BlockBests blocks(scores, Order::Descending);
  const auto is_high = [&](const Expr& score) {
    return options.least_score.defined() ? score > options.least_score : Expr(true);
  };
  Expr room = length;
  if (options.least_score.defined()) {
    const Expr block = reduce_axis(blocks.block_count(), "block");
    const auto count = [&](const Indices& line) {
      return sum(cast(DType::I64, blocks.is_promising(line, block, is_high)), {block});
    };
    const Tensor counts = compute(lines, count, "promising");
    const Indices each = {reduce_axis(lines[0], "item"), reduce_axis(lines[1], "kind")};
    room = read(min(max(kiln::reduce_max(counts(each), each), 0) * BlockBests::kBlock, length), length);
  }
  const Chosen chosen{placeholder(lines, DType::I64, "kept"),
                      placeholder(concatenated(lines, {room}), DType::I64, "chosen")};
  const Expr zero = int_constant(DType::I64, 0);

  const auto choose = [&](const Indices& line) {
    const Heap heap{.keys = scores,
                    .items = chosen.boxes,
                    .line = line,
                    .order = Order::Descending,
                    .has_first_on_top = true};
    const Buffer found = make_buffer("found", DType::I64, {1}, Scope::Local);
    const auto append = [&](const Expr& position) {
      return guarded(found(0) < room,
                     sequence({heap.put(found(0), position), Store{found, {0}, found(0) + 1}}));
    };
    const Expr slot = make_var("slot");
    const Stmt list = sequence(
        {loop_nest({{slot, room}}, heap.put(slot, zero)), blocks.for_each_passing(line, is_high, append)});

    const Buffer is_clear = make_buffer("is_clear", DType::Bool, {1}, Scope::Local);
    const Expr candidates = make_var("candidates");
    const Expr taken = make_var("taken");
    const Expr box = make_var("box");
    const Expr kept = make_var("kept");
    const Expr better = make_var("better");
    const Stmt compare =
        hide_if_overlapping(edges, line[0], box, chosen.box(line, better), options.overlap, is_clear);
    const Stmt consider = sequence({
        Let{box, heap.at(0)},
        heap.pop(candidates - taken),
        Alloc{is_clear},
        Store{is_clear, {0}, true},
        loop_nest({{better, kept}}, guarded(is_clear(0), compare)),
        guarded(is_clear(0),
                sequence({heap.put(room - 1 - kept, box), Store{chosen.counts, line, kept + 1}})),
    });
    return sequence({
        Alloc{found},
        Store{found, {0}, zero},
        list,
        Let{candidates, found(0)},
        heap.arrange(candidates),
        Store{chosen.counts, line, zero},
        loop_nest({{taken, candidates}},
                  sequence({Let{kept, chosen.counts(line)}, guarded(kept < options.limit, consider)})),
    });
  };
  const auto results = compute_procedure({chosen.counts, chosen.boxes}, lines, choose);
  return {results[0], results[1]};
}

}  // namespace

Tensor non_max_suppression(const Tensor& boxes, const Tensor& scores, const Suppression& options,
                           const CountReader& read) {
  check_rank(scores, 3, "the scores");
  check_float(scores, "the scores");
  check_same_type({boxes, scores});
  check_shape(boxes, {scores.shape()[0], scores.shape()[2], 4}, "the boxes");

  const Chosen chosen = choose_boxes(box_edges(boxes, options.is_centred), scores, options, read);

  const Indices each = {reduce_axis(scores.shape()[0], "item"), reduce_axis(scores.shape()[1], "kind")};
  const Expr total = read(sum(chosen.counts(each), each), element_count(scores.shape()));
  const Tensor selected = placeholder({total, 3}, DType::I64, "selected");
  const auto list = [&](const Indices&) {
    const Buffer row = make_buffer("row", DType::I64, {1}, Scope::Local);
    const Indices line = {make_var("item"), make_var("kind")};
    const Expr rank = make_var("rank");
    const Stmt append =
        sequence({Store{selected, {row(0), 0}, line[0]}, Store{selected, {row(0), 1}, line[1]},
                  Store{selected, {row(0), 2}, chosen.box(line, rank)}, Store{row, {0}, row(0) + 1}});
    return sequence(
        {Alloc{row}, Store{row, {0}, int_constant(DType::I64, 0)},
         loop_nest({{line[0], scores.shape()[0]}, {line[1], scores.shape()[1]}, {rank, chosen.counts(line)}},
                   guarded(row(0) < total, append))});
  };
  return compute_procedure({selected}, {}, list).front();
}

}  // namespace kiln::ops
