#include "ops/indexing/ragged.h"

#include "ops/check.h"
#include "ops/reductions/scan.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

Shape room_of(const Ragged& list) { return spliced(list.padded.shape(), 0, 1, {}); }

/// The element, or 0 beyond the tensor's ends.
Expr read_padded(const Tensor& x, const Indices& at, const Shape& shape) {
  Expr is_inside = true;
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (!can_prove_equal(shape[axis], x.shape()[axis])) is_inside = is_inside & (at[axis] < x.shape()[axis]);
  }
  return if_then_else(is_inside, x(at), constant(x.dtype(), 0));
}

Tensor with_room(const Tensor& padded, const Shape& room) {
  const Shape shape = concatenated({padded.shape()[0]}, room);
  if (equal(shape, padded.shape())) return padded;
  return compute(shape, [&](const Indices& at) { return read_padded(padded, at, shape); }, "pad");
}

/// Gives the lists one rank and rows of one shape, and returns what is then known of them all.
Ragged align(std::vector<Ragged>& lists) {
  const size_t rank = std::ranges::max(map(lists, &Ragged::rank));
  for (Ragged& list : lists) list = widened(list, rank);
  Ragged common = lists.front();
  Shape room = room_of(common);
  for (const Ragged& list : lists) {
    common.weaken_to(list);
    for (size_t axis = 0; axis < rank; ++axis) {
      if (can_prove_equal(room[axis], list.room(axis))) continue;
      common.is_uniform[axis] = false;
      room[axis] = simplify(max(room[axis], list.room(axis)));
    }
  }
  for (Ragged& list : lists) list.padded = with_room(list.padded, room);
  return common;
}

Ragged singleton(const Tensor& element) { return rows_of(unsqueeze(element, {0})); }

Tensor extents_along(const Ragged& list, size_t axis) { return row_of(list.shapes, 1, axis); }

/// The extent that the elements must share along an axis.
Expr shared_extent(const Ragged& list, size_t axis, const CountReader& read) {
  if (list.is_uniform[axis]) return list.room(axis);
  const Tensor extents = extents_along(list, axis);
  const Expr least = read(max(reduce_min(extents, {0})(Indices()), 0), list.room(axis));
  const Expr greatest = read(max(reduce_max(extents, {0})(Indices()), 0), list.room(axis));
  require(least == greatest, "the elements have from {} to {} cells along axis {}", least, greatest, axis);
  return greatest;
}

/// Parts of `x` that start where `start_of` says, and are at most `longest` long.
Ragged cut(const Tensor& x, size_t axis, const Expr& count, const Expr& longest,
           FunctionRef<Expr(const Expr&)> start_of, FunctionRef<Expr(const Expr&)> length_of) {
  const auto element = [&](const Indices& at) {
    const Expr& offset = at[axis + 1];
    const Indices source = spliced(spliced(at, 0, 1, {}), axis, 1, {start_of(at[0]) + offset});
    return if_then_else(offset < length_of(at[0]), x(source), constant(x.dtype(), 0));
  };
  const Tensor whole = vector_of(x.shape(), "shape");
  const auto extent = [&](const Indices& at) {
    return select(at[1] == axis, length_of(at[0]), whole(at[1]));
  };
  Ragged parts{compute(concatenated({count}, spliced(x.shape(), axis, 1, {longest})), element, "parts"),
               compute({count, x.rank()}, extent, "shapes"), std::vector(x.rank(), true), x.rank()};
  parts.is_uniform[axis] = false;
  return parts;
}

}  // namespace

void Ragged::weaken_to(const Ragged& other) {
  least_rank = std::min(least_rank, other.least_rank);
  for (size_t axis = 0; axis < rank(); ++axis) is_uniform[axis] = is_uniform[axis] && other.is_uniform[axis];
}

Ragged rows_of(const Tensor& x) {
  const Shape row = spliced(x.shape(), 0, 1, {});
  return {x, broadcast_to(vector_of(row, "shape"), {x.shape()[0], row.size()}), std::vector(row.size(), true),
          row.size()};
}

Ragged to_ragged(const std::vector<Tensor>& elements) {
  std::vector<Ragged> lists = map(elements, singleton);
  Ragged all = align(lists);
  all.padded = concat(map(lists, &Ragged::padded), 0);
  all.shapes = concat(map(lists, &Ragged::shapes), 0);
  return all;
}

Ragged empty_ragged(DType dtype, const Shape& room) {
  return rows_of(full(concatenated(to_shape({0}), room), constant(dtype, 0)));
}

Ragged widened(const Ragged& list, size_t rank) {
  if (rank == list.rank()) return list;
  const Tensor absent = full({list.shapes.shape()[0], rank - list.rank()}, int_constant(DType::I64, -1));
  Ragged wide{unsqueeze(list.padded, axes_from(list.rank() + 1, rank + 1)), concat({list.shapes, absent}, 1),
              list.is_uniform, list.least_rank};
  wide.is_uniform.resize(rank, false);
  return wide;
}

Ragged narrowed(const Ragged& list, size_t rank) {
  Ragged narrow = list;
  while (narrow.padded.rank() > rank + 1) narrow.padded = row_of(narrow.padded, rank + 1, 0);
  narrow.is_uniform.resize(rank);
  narrow.least_rank = rank;
  return narrow;
}

Ragged parts_of(const Tensor& x, size_t axis, const Tensor& lengths, const CountReader& read) {
  const Expr& extent = x.shape()[axis];
  const Expr total = read(reduce_sum(lengths, {0})(Indices()), extent);
  require(total == extent, "the lengths add up to {}, and not to the {} cells of axis {}", total, extent,
          axis);
  const Tensor starts = scan(lengths, 0, Op::Add, {.exclusive = true});
  return cut(
      x, axis, lengths.shape()[0], read(max(reduce_max(lengths, {0})(Indices()), 0), extent),
      [&](const Expr& part) { return starts(part); }, [&](const Expr& part) { return lengths(part); });
}

Ragged chunks_of(const Tensor& x, size_t axis, const Expr& length) {
  const Expr& extent = x.shape()[axis];
  const bool is_even = can_prove(extent % length == 0);
  const Expr room = is_even ? length : simplify(min(length, extent));
  Ragged chunks = cut(
      x, axis, simplify(ceil_div(extent, length)), room, [&](const Expr& part) { return part * length; },
      [&](const Expr& part) { return min(length, extent - part * length); });
  chunks.is_uniform[axis] = is_even;
  return chunks;
}

Ragged inserted(const Ragged& list, const Expr& position, const Tensor& element) {
  std::vector<Ragged> lists = {list, singleton(element)};
  const auto with_row = [&](const Tensor& rows, const Tensor& row) {
    const auto value = [&](const Indices& at) {
      const Expr earlier = select(at[0] < position, at[0], at[0] - 1);
      return if_then_else(at[0] == position, row(spliced(at, 0, 1, {0})), rows(spliced(at, 0, 1, {earlier})));
    };
    return compute(spliced(rows.shape(), 0, 1, {simplify(list.count() + 1)}), value, "insert");
  };
  Ragged longer = align(lists);
  longer.padded = with_row(lists[0].padded, lists[1].padded);
  longer.shapes = with_row(lists[0].shapes, lists[1].shapes);
  return longer;
}

Ragged erased(const Ragged& list, const Expr& position) {
  const auto without_row = [&](const Tensor& rows) {
    const auto value = [&](const Indices& at) {
      return rows(spliced(at, 0, 1, {select(at[0] < position, at[0], at[0] + 1)}));
    };
    return compute(spliced(rows.shape(), 0, 1, {simplify(max(list.count() - 1, 0))}), value, "erase");
  };
  return {without_row(list.padded), without_row(list.shapes), list.is_uniform, list.least_rank};
}

Tensor element_of(const Ragged& list, const Expr& position, const CountReader& read) {
  Shape shape = room_of(list);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!list.is_uniform[axis]) shape[axis] = read(list.shapes(position, axis), shape[axis]);
  }
  return compute(
      shape, [&](const Indices& at) { return list.padded(concatenated({position}, at)); }, "element");
}

Tensor stack(const Ragged& list, const CountReader& read) {
  Shape shape = {list.count()};
  for (size_t axis = 0; axis < list.rank(); ++axis) shape.push_back(shared_extent(list, axis, read));
  return compute(shape, list.padded, "stack");
}

Tensor concatenate(const Ragged& list, size_t axis, const CountReader& read) {
  Shape shape;
  for (size_t i = 0; i < list.rank(); ++i)
    shape.push_back(i == axis ? list.room(i) : shared_extent(list, i, read));
  const auto joined = [&](const Expr& total, const auto& owner_of, const auto& start_of) {
    const auto element = [&](const Indices& at) {
      const Expr owner = owner_of(at[axis]);
      return list.padded(concatenated({owner}, spliced(at, axis, 1, {at[axis] - start_of(owner)})));
    };
    return compute(spliced(shape, axis, 1, {total}), element, "concat");
  };
  if (const Expr& length = list.room(axis); list.is_uniform[axis]) {
    return joined(
        simplify(list.count() * length), [&](const Expr& cell) { return cell / length; },
        [&](const Expr& owner) { return owner * length; });
  }

  const Tensor lengths = extents_along(list, axis);
  const Expr total = read(reduce_sum(lengths, {0})(Indices()), list.count() * list.room(axis));
  const Tensor ends = scan(lengths, 0, Op::Add);
  const Expr earlier = reduce_axis(list.count(), "k");
  const auto ends_before = [&](const Indices& at) {
    return sum(cast(DType::I64, ends(earlier) <= at[0]), {earlier});
  };
  const Tensor owners = compute({total}, ends_before, "owners");
  return joined(
      total, [&](const Expr& cell) { return owners(cell); },
      [&](const Expr& owner) { return ends(owner) - lengths(owner); });
}

}  // namespace kiln::ops
