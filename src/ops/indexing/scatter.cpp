// A scatter is a serial procedure: each line of the result is copied, and then takes its updates in order.
// That makes the result the same on every target and for any number of threads. Where updates only replace,
// and are few or are whole rows, a map does the work instead, and can be fused.
#include "ops/indexing/scatter.h"

#include "compute/stage.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/math.h"
#include "ops/indexing/gather.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

// Up to this many updates, each element looks through them all, which needs no procedure.
constexpr int64_t kFewUpdates = 8;
// The order of a scatter's additions is fixed, so a longer sum than this carries its rounding error along.
constexpr int64_t kShortSum = 128;

Expr from_front(const Expr& index, const Expr& extent) {
  const Expr wide = cast(DType::I64, index);
  return select(wide < 0, wide + extent, wide);
}

Expr is_within(const Expr& index, const Expr& extent) { return (index >= 0) & (index < extent); }

Expr combine(Update how, const Expr& old, const Expr& update) {
  const bool is_bool = old.dtype() == DType::Bool;
  switch (how) {
    case Update::Replace: return update;
    case Update::Add: return is_bool ? old | update : old + update;
    case Update::Multiply: return is_bool ? old & update : old * update;
    case Update::Max: return is_bool ? old | update : max(old, update);
    case Update::Min: return is_bool ? old & update : min(old, update);
    case Update::Mean: break;
  }
  KILN_UNREACHABLE();
}

Stmt add_compensated(const Tensor& totals, const Tensor& errors, const Indices& at, const Expr& term) {
  const Expr before = make_var("before", term->type);
  const math::RunningSum sum = math::add_compensated({before, errors(at)}, term);
  return sequence({Let{before, totals(at)}, Store{totals, at, sum.total}, Store{errors, at, sum.error}});
}

/// Updates move along one axis, so each line along it is independent of the others.
struct Scatter {
  size_t axis = 0;
  /// The place along the axis, for the update at an index.
  std::function<Expr(const Indices&)> target;
  /// How many updates fall on each place, if that is the same in every line and has been counted.
  Tensor update_counts;

  Tensor operator()(const Tensor& x, const Tensor& updates, Update how) const {
    if (how == Update::Mean) return mean(x, updates);
    if (how == Update::Replace) return in_order(x, updates, how);
    return cast(in_order(widen(x), widen(updates), how), x.dtype());
  }

  Tensor in_order(const Tensor& x, const Tensor& updates, Update how) const {
    const Tensor result = placeholder(x.shape(), x.dtype(), "scatter");
    // Many updates may fall on one element, and then each keeps what its additions have rounded off.
    const bool compensates =
        how == Update::Add && is_float(x.dtype()) && !can_prove(updates.shape()[axis] <= kShortSum);
    const Tensor errors = placeholder(x.shape(), x.dtype(), "scatter_errors");
    const auto scatter_line = [&](const Indices& line) {
      const auto at = [&](const Expr& place) { return spliced(line, axis, 0, {place}); };
      const Expr cell = make_var("cell");
      const Stmt clear = compensates ? Store{errors, at(cell), constant(x.dtype(), 0)} : Stmt();
      const Stmt copy =
          loop_nest({{cell, x.shape()[axis]}}, sequence({Store{result, at(cell), x(at(cell))}, clear}));

      const Expr update = make_var("update");
      const Expr place = make_var("place");
      Stmt store = Store{result, at(place), combine(how, result(at(place)), updates(at(update)))};
      if (compensates) {
        const Stmt careful = add_compensated(result, errors, at(place), updates(at(update)));
        store = update_counts.defined() ? If{update_counts(place) > kShortSum, careful, store} : careful;
      }
      const Stmt apply =
          sequence({Let{place, target(at(update))}, guarded(is_within(place, x.shape()[axis]), store)});
      return sequence({copy, guarded(has_updates(x, updates, at(0)),
                                     loop_nest({{update, updates.shape()[axis]}}, apply))});
    };
    const auto outputs = compensates ? std::vector{result, errors} : std::vector{result};
    return compute_procedure(outputs, spliced(x.shape(), axis, 1, {}), scatter_line).front();
  }

  /// Whether `updates`, which may be the smaller, reaches the line through `at`.
  Expr has_updates(const Tensor& x, const Tensor& updates, const Indices& at) const {
    std::vector<Expr> conditions;
    for (size_t i = 0; i < x.rank(); ++i) {
      const Expr& extent = updates.shape()[i];
      if (i != axis && !can_prove_equal(extent, x.shape()[i])) conditions.push_back(at[i] < extent);
    }
    return all_of(conditions);
  }

  /// The mean of each element and its updates.
  Tensor mean(const Tensor& x, const Tensor& updates) const {
    if (x.dtype() == DType::Bool) fail("booleans have no mean");
    const Expr one = int_constant(DType::I64, 1);
    const Tensor counts = in_order(full(x.shape(), one), full(updates.shape(), one), Update::Add);
    if (is_float(x.dtype())) {
      // Each term is divided first, so that the sum of large values stays finite.
      const Tensor divisors = cast(counts, accumulator_type(x.dtype()));
      const auto share = [&](const Indices& at) {
        const Expr place = min(max(target(at), 0), x.shape()[axis] - 1);
        const Expr divisor = if_then_else(x.shape()[axis] > 0, divisors(spliced(at, axis, 1, {place})), 1);
        return cast(divisors.dtype(), updates(at)) / divisor;
      };
      const Tensor shares = compute(updates.shape(), share, "share");
      return cast(in_order(divide(widen(x), divisors), shares, Update::Add), x.dtype());
    }
    // The two halves of each integer are added up apart, so that nothing overflows.
    const auto total = [&](FunctionRef<Expr(const Expr&)> part) {
      return in_order(unary(x, part, "part"), unary(updates, part, "part"), Update::Add);
    };
    const DType wide = x.dtype() == DType::U64 ? DType::U64 : DType::I64;
    const Tensor high = total([&](const Expr& value) { return cast(wide, value) >> 32; });
    const Tensor low = total([&](const Expr& value) { return cast(wide, value) & 0xffffffff; });
    const auto element = [&](const Indices& at) {
      const Expr count = cast(wide, counts(at));
      return cast(x.dtype(), ((high(at) / count) << 32) + (((high(at) % count) << 32) + low(at)) / count);
    };
    return compute(x.shape(), element, "mean");
  }
};

// Whole slices are replaced by a map, which reads the number of the last update that names each.
Tensor replace_rows(const Tensor& rows, const Tensor& targets, const Tensor& updates) {
  const Expr& count = targets.shape()[0];
  const Shape shape = {rows.shape()[0]};
  Tensor last_update;
  if (can_prove(count <= kFewUpdates)) {
    const Expr update = reduce_axis(count, "update");
    const auto search = [&](const Indices& at) {
      return kiln::reduce_max(select(targets(update) == at[0], update, -1), {update});
    };
    last_update = compute(shape, search, "last_update");
  } else {
    const Expr none = int_constant(DType::I64, -1);
    const Tensor numbers = compute({count}, [](const Indices& at) { return at[0]; }, "numbers");
    last_update = Scatter{0, targets}(full(shape, none), numbers, Update::Replace);
  }
  const auto element = [&](const Indices& at) {
    const Expr update = last_update(at[0]);
    return if_then_else(update >= 0, updates(min(max(update, 0), count - 1), at[1]), rows(at));
  };
  return compute(rows.shape(), element, "scatter");
}

}  // namespace

Tensor scatter_elements(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis,
                        Update how) {
  check_integer(indices, "the indices");
  check_rank(indices, x.rank(), "the indices");
  check_shape(updates, indices.shape(), "the updates");
  check_same_type({x, updates});
  const size_t along = resolve_axis(axis, x.rank());
  check_indices_fit(indices, x, along);
  const auto target = [&](const Indices& at) { return from_front(indices(at), x.shape()[along]); };
  return Scatter{along, target}(x, updates, how);
}

Tensor scatter_nd(const Tensor& x, const Tensor& indices, const Tensor& updates, Update how) {
  check_integer(indices, "the indices");
  check_min_rank(indices, 1, "the indices");
  check_same_type({x, updates});
  const Expr& length = fixed(indices.shape().back(), "the length of an index tuple");
  const auto indexed = static_cast<size_t>(length.as_int().value());
  if (indexed > x.rank()) {
    fail("the index tuples have {} entries, but the input has {} axes", indexed, x.rank());
  }
  const size_t outer = indices.rank() - 1;
  const Shape tuples = spliced(indices.shape(), outer, 1, {});
  check_shape(updates, spliced(x.shape(), 0, indexed, tuples), "the updates");
  if (is_empty(updates)) return x;

  // As matrices: a tuple names a row of `x`, or none.
  const auto row_at = [&](const Indices& at) {
    Expr row = int_constant(DType::I64, 0);
    Expr exists = true;
    for (size_t i = 0; i < indexed; ++i) {
      const Expr index = from_front(indices(concatenated(at, {i})), x.shape()[i]);
      row = row * x.shape()[i] + index;
      exists = exists & is_within(index, x.shape()[i]);
    }
    return select(exists, row, -1);
  };
  const Tensor targets = reshape(compute(tuples, row_at, "rows"), {element_count(tuples)});
  const Tensor rows = flatten(x, indexed);
  const Tensor new_rows = flatten(updates, outer);
  const bool is_map =
      how == Update::Replace && (indexed < x.rank() || can_prove(targets.shape()[0] <= kFewUpdates));
  const auto target = [&](const Indices& at) { return targets(at[0]); };
  if (is_map) return reshape(replace_rows(rows, targets, new_rows), x.shape());
  Scatter scatter{0, target};
  if (how == Update::Add && indexed < x.rank()) {
    const auto filled = [](const Expr& length, int value) {
      return full({length}, int_constant(DType::I64, value));
    };
    scatter.update_counts = scatter(filled(rows.shape()[0], 0), filled(targets.shape()[0], 1), Update::Add);
  }
  return reshape(scatter(rows, new_rows, how), x.shape());
}

Tensor write_from(const Tensor& x, const Tensor& updates, const Tensor& starts, int64_t axis, bool wraps) {
  const size_t along = resolve_axis(axis, x.rank());
  if (along == 0) fail("axis 0 is the batch, so it cannot be written along");
  check_rank(updates, x.rank(), "the update");
  const Expr& count = updates.shape()[along];
  const Expr& extent = x.shape()[along];
  check_shape(updates, spliced(x.shape(), along, 1, {count}), "the update");
  check_same_type({x, updates});
  require(count <= extent, "the update has {} cells along axis {}, but there is room for {}", count, axis,
          extent);
  if (starts.defined()) {
    check_integer(starts, "the write positions");
    check_shape(starts, {x.shape()[0]}, "the write positions");
  }
  if (is_int(count, 0)) return x;
  const auto element = [&](const Indices& at) {
    const Expr start = starts.defined() ? cast(DType::I64, starts(at[0])) : 0;
    const Expr offset = wraps ? (at[along] - start % extent) % extent : at[along] - start;
    const Expr update = updates(spliced(at, along, 1, {min(max(offset, 0), count - 1)}));
    return if_then_else(is_within(offset, count), update, x(at));
  };
  return compute(x.shape(), element, "write");
}

Tensor max_unpool(const Tensor& x, const Tensor& positions, const Shape& shape) {
  check_integer(positions, "the indices");
  check_shape(positions, x.shape(), "the indices");
  const Tensor zeros = reshape(full(shape, constant(x.dtype(), 0)), {element_count(shape)});
  const Shape line = {element_count(x.shape())};
  return reshape(scatter_elements(zeros, reshape(positions, line), reshape(x, line), 0, Update::Replace),
                 shape);
}

}  // namespace kiln::ops
