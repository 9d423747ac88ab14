#include "ops/indexing/heap.h"

#include <bit>

#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::ops {

Expr precedes(const Expr& a, const Expr& b, Order order) {
  if (order == Order::Descending) return precedes(b, a, Order::Ascending);
  return is_float(a.dtype()) ? (a < b) | (is_nan(b) & ~is_nan(a)) : a < b;
}

BlockBests::BlockBests(Tensor keys, Order order) : keys_(std::move(keys)) {
  const size_t last = keys_.rank() - 1;
  const auto best_in_block = [&](const Indices& at) {
    const Expr step = reduce_axis(kBlock, "step");
    const Expr key = keys_(spliced(at, last, 1, {at[last] * kBlock + step}));
    return order == Order::Descending ? kiln::reduce_max(key, {step}) : kiln::reduce_min(key, {step});
  };
  const Expr whole_blocks = simplify(keys_.shape().back() / kBlock);
  bests_ = compute(spliced(keys_.shape(), last, 1, {whole_blocks}), best_in_block, "block_best");
}

Expr BlockBests::block_count() const { return simplify(ceil_div(keys_.shape().back(), kBlock)); }

Expr BlockBests::is_promising(const Indices& line, const Expr& block, Test passes) const {
  if (is_empty(bests_)) return true;
  const Expr best = bests_(concatenated(line, {block}));
  // A NaN hides the rest of its block.
  return if_then_else(block < bests_.shape().back(), passes(best) | is_nan(best), true);
}

Stmt BlockBests::for_each_passing(const Indices& line, Test passes,
                                  FunctionRef<Stmt(const Expr&)> body) const {
  const Expr block = make_var("block");
  const Expr step = make_var("step");
  const Expr position = block * kBlock + step;
  const Stmt search = loop_nest({{step, min(keys_.shape().back() - block * kBlock, kBlock)}},
                                guarded(passes(keys_(concatenated(line, {position}))), body(position)));
  return loop_nest({{block, block_count()}}, guarded(is_promising(line, block, passes), search));
}

Expr Heap::at(const Expr& place) const { return items(concatenated(line, {place})); }

Expr Heap::key_of(const Expr& position) const { return keys(concatenated(line, {position})); }

Stmt Heap::put(const Expr& place, const Expr& position) const {
  return Store{items, concatenated(line, {place}), cast(DType::I64, position)};
}

Stmt Heap::arrange(const Expr& size) const {
  const Expr step = make_var("step");
  const Expr parent = size / 2 - 1 - step;
  return loop_nest({{step, size / 2}}, sink(at(parent), parent, size));
}

Stmt Heap::sink(const Expr& position, const Expr& start, const Expr& size) const {
  const auto is_above = [&](Expr a, Expr b) {
    if (!has_first_on_top) std::swap(a, b);
    return precedes(key_of(a), key_of(b), order) | (~precedes(key_of(b), key_of(a), order) & (a < b));
  };
  // The free place, and the end of the places that may still move up into it.
  const Buffer state = make_buffer("sinking", DType::I64, {2}, Scope::Local);
  const Expr item = make_var("item");
  const Expr left = make_var("left");
  const Expr right = make_var("right");
  const Expr child = make_var("child");
  const Stmt descend = sequence({
      Let{right, min(left + 1, size - 1)},
      Let{child, select(is_above(at(right), at(left)), right, left)},
      If{is_above(at(child), item), sequence({put(state(0), at(child)), Store{state, {0}, child}}),
         Store{state, {1}, int_constant(DType::I64, 0)}},
  });
  const auto levels =
      static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(Analyzer().range(items.shape().back()).max)));
  return sequence({
      Let{item, position},
      Alloc{state},
      Store{state, {0}, cast(DType::I64, start)},
      Store{state, {1}, cast(DType::I64, size)},
      loop_nest({{make_var("level"), levels}},
                sequence({Let{left, state(0) * 2 + 1}, guarded(left < state(1), descend)})),
      put(state(0), item),
  });
}

}  // namespace kiln::ops
