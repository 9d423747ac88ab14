// Sorting and top-k, by one of four methods:
//
//     the largest element alone          argmax
//     a short line                       count, for each key, the keys that precede it
//     a quarter of the line or more      a merge sort
//     fewer than that                    a heap of the best so far
#include "ops/indexing/sort.h"

#include <array>
#include <bit>

#include "compute/stage.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/indexing/heap.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

// Up to this length, comparing all pairs in parallel beats merging.
constexpr int64_t kShortLine = 32;

// The length of the sorted runs after each stage. Each is a power of 4. The early stages have many
// independent points, however few lines there are.
constexpr std::array<int64_t, 3> kRunLengths = {64, 4096, int64_t{1} << 30};

// Below, the axis that is sorted is the last.

Tensor sort_by_counting(const Tensor& keys, const Expr& count, Order order) {
  const size_t last = keys.rank() - 1;
  const Expr other = reduce_axis(keys.shape()[last], "other");
  const auto rank_at = [&](const Indices& at) {
    const Expr rival = keys(spliced(at, last, 1, {other}));
    const Expr is_ahead =
        precedes(rival, keys(at), order) | (~precedes(keys(at), rival, order) & (other < at[last]));
    return sum(cast(DType::I32, is_ahead), {other});
  };
  const Tensor ranks = compute(keys.shape(), rank_at, "rank");
  const auto position_at = [&](const Indices& at) {
    return sum(select(ranks(spliced(at, last, 1, {other})) == cast(DType::I32, at[last]), other, 0), {other});
  };
  return compute(spliced(keys.shape(), last, 1, {count}), position_at, "argsort");
}

/// Keys and their first positions, as [lines..., run, place in the run].
struct Runs {
  Tensor keys;
  Tensor positions;
};

/// A bottom-up merge sort. A merge stops after `count` elements, since no later one can reach the result.
class MergeSort {
 public:
  MergeSort(const Tensor& keys, Expr count, Order order)
      : keys_(keys),
        lines_(keys.shape().begin(), keys.shape().end() - 1),
        length_(keys.shape().back()),
        count_(std::move(count)),
        order_(order) {}

  Tensor positions() {
    require(length_ <= kRunLengths.back(), "{} elements are too many to sort", length_);
    for (const int64_t run_length : kRunLengths) {
      if (run_length_ > 1 && can_prove(length_ <= run_length_)) break;
      lengthen_runs(run_length);
    }
    const auto element = [&](const Indices& at) {
      return runs_.positions(spliced(at, lines_.size(), 0, {0}));
    };
    return compute(concatenated(lines_, {count_}), element, "argsort");
  }

 private:
  /// The key at a place of a line, as the stages so far have left it, and where it came from.
  std::pair<Expr, Expr> entry(const Indices& line, const Expr& place) const {
    if (run_length_ == 1) return {keys_(concatenated(line, {place})), place};
    // No merge takes what lies beyond the places that a run kept.
    const Expr kept = min(place % run_length_, runs_.keys.shape().back() - 1);
    const Indices at = concatenated(line, {place / run_length_, kept});
    return {runs_.keys(at), runs_.positions(at)};
  }

  /// Merges each pair of runs of `width` among the first `filled` places of `segment`.
  Stmt merge_pairs(const Runs& from, const Runs& to, const Indices& segment, const Expr& filled,
                   const Expr& width) const {
    const auto at = [&](const Expr& place) { return concatenated(segment, {place}); };
    const Expr pair = make_var("pair");
    const Expr step = make_var("step");
    const Expr start = pair * width * 2;
    const Expr left_count = min(width, filled - start);
    const Expr right_count = min(width, filled - start - left_count);

    const Buffer taken = make_buffer("taken_from_left", DType::I64, {1}, Scope::Local);
    const Expr left = make_var("left");
    const Expr right = make_var("right");
    const Expr takes_left = make_var("takes_left", kBool);
    const Expr right_is_ahead =
        precedes(from.keys(at(min(right, filled - 1))), from.keys(at(min(left, filled - 1))), order_);
    const Expr source = select(takes_left, left, right);
    const Stmt move_one = sequence({
        Let{left, start + taken(0)},
        Let{right, start + width + step - taken(0)},
        Let{takes_left, (step - taken(0) >= right_count) | ((taken(0) < left_count) & ~right_is_ahead)},
        Store{to.keys, at(start + step), from.keys(at(source))},
        Store{to.positions, at(start + step), from.positions(at(source))},
        Store{taken, {0}, taken(0) + cast(DType::I64, takes_left)},
    });
    const Stmt merge = sequence({Alloc{taken}, Store{taken, {0}, int_constant(DType::I64, 0)},
                                 loop_nest({{step, min(left_count + right_count, count_)}}, move_one)});
    return loop_nest({{pair, ceil_div(filled, width * 2)}}, merge);
  }

  Shape segments_of(int64_t run_length) const {
    return concatenated(lines_, {simplify(ceil_div(length_, run_length))});
  }

  Runs make_runs(const Shape& segments, const Expr& capacity, const std::string& name) const {
    const Shape shape = concatenated(segments, {capacity});
    return {placeholder(shape, keys_.dtype(), name + "_keys"), placeholder(shape, DType::I64, name)};
  }

  void lengthen_runs(int64_t run_length) {
    const Expr capacity = simplify(min(length_, run_length));
    const Shape segments = segments_of(run_length);
    const Runs sorted = make_runs(segments, capacity, "sorted");
    const Runs spare = make_runs(segments, capacity, "half_sorted");

    const auto sort_segment = [&](const Indices& segment) {
      const Expr first = segment.back() * run_length;
      const Expr filled = min(length_ - first, run_length);
      const Expr place = make_var("place");
      const Indices at = concatenated(segment, {place});
      const auto [key, position] =
          entry({segment.begin(), segment.end() - 1}, min(first + place, length_ - 1));
      const Stmt copy = sequence({Store{sorted.keys, at, key}, Store{sorted.positions, at, position},
                                  Store{spare.keys, at, key}, Store{spare.positions, at, position}});

      // A round goes to the spare runs and back.
      const Expr round = make_var("round");
      const Expr width = Expr(run_length_) << (round * 2);
      const Stmt merges = sequence({merge_pairs(sorted, spare, segment, filled, width),
                                    merge_pairs(spare, sorted, segment, filled, width * 2)});
      const int rounds = std::countr_zero(static_cast<uint64_t>(run_length / run_length_)) / 2;
      return sequence({loop_nest({{place, capacity}}, copy),
                       loop_nest({{round, rounds}}, guarded(width < filled, merges))});
    };
    const auto results = compute_procedure({sorted.positions, sorted.keys, spare.positions, spare.keys},
                                           segments, sort_segment);
    runs_ = {results[1], results[0]};
    run_length_ = run_length;
  }

  Tensor keys_;
  Shape lines_;
  Expr length_;
  Expr count_;
  Order order_;
  Runs runs_;
  int64_t run_length_ = 1;
};

/// Keeps the best so far in a heap, with the worst of them on top. Few later keys beat that.
Tensor select_by_heap(const Tensor& keys, const Expr& count, Order order) {
  const size_t last = keys.rank() - 1;
  const BlockBests blocks(keys, order);
  const Tensor result = placeholder(spliced(keys.shape(), last, 1, {count}), DType::I64, "argsort");
  const auto select_in_line = [&](const Indices& line) {
    const Heap heap{.keys = keys, .items = result, .line = line, .order = order, .has_first_on_top = false};
    const Expr worst = heap.key_of(heap.at(0));
    const Expr first = make_var("first");
    const Stmt fill = loop_nest({{first, count}}, heap.put(first, first));

    const Stmt scan = blocks.for_each_passing(
        line, [&](const Expr& key) { return precedes(key, worst, order); },
        [&](const Expr& position) { return guarded(position >= count, heap.replace_top(position, count)); });

    const Expr taken = make_var("taken");
    const Expr top = make_var("top");
    const Stmt take_worst =
        sequence({Let{top, heap.at(0)}, heap.pop(count - taken), heap.put(count - taken - 1, top)});
    return guarded(simplify(count > 0), sequence({fill, heap.arrange(count), scan,
                                                  loop_nest({{taken, simplify(count - 1)}}, take_worst)}));
  };
  return compute_procedure({result}, spliced(keys.shape(), last, 1, {}), select_in_line).front();
}

}  // namespace

Tensor top_positions(const Tensor& x, int64_t axis, const Expr& count, Order order) {
  const size_t along = resolve_axis(axis, x.rank());
  const Expr& length = x.shape()[along];
  require((count >= 0) & (count <= length), "cannot take {} of the {} elements along axis {}", count, length,
          axis);
  const Tensor comparable = x.dtype() == DType::Bool ? cast(x, DType::U8) : widen(x);
  if (is_int(count, 1) && order == Order::Descending) return argmax(comparable, axis, true);

  const size_t last = x.rank() - 1;
  const Tensor keys = move_axis(comparable, along, last);
  if (can_prove(length <= kShortLine)) return move_axis(sort_by_counting(keys, count, order), last, along);
  const bool takes_most = can_prove(count * 4 >= length);
  return move_axis(
      takes_most ? MergeSort(keys, count, order).positions() : select_by_heap(keys, count, order), last,
      along);
}

Tensor argsort(const Tensor& x, int64_t axis, Order order) {
  return top_positions(x, axis, x.shape()[resolve_axis(axis, x.rank())], order);
}

}  // namespace kiln::ops
