#include "ops/views/view.h"

#include "ops/check.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

// `length` cells along one axis, from `start` on and `step` apart.
Tensor strided(const Tensor& x, size_t axis, const Expr& start, const Expr& length, int64_t step,
               std::string name) {
  if (step == 1 && is_int(start, 0) && can_prove_equal(length, x.shape()[axis])) return x;
  const auto element = [&](const Indices& at) { return x(spliced(at, axis, 1, {start + at[axis] * step})); };
  return compute(spliced(x.shape(), axis, 1, {length}), element, std::move(name));
}

// A bound of a slice as a position in [lowest, highest]. Exporters write the ends of int64 for "none".
Expr resolve_bound(const Expr& bound, const Expr& extent, const Expr& lowest, const Expr& highest) {
  if (const auto value = bound.as_int(); value && (*value >= kFar || *value <= -kFar)) {
    return *value > 0 ? highest : lowest;
  }
  return simplify(select(bound < 0, max(bound + extent, lowest), min(bound, highest)));
}

void check_blocks(const Tensor& x, int64_t block) {
  check_rank(x, 4, "the input");
  if (block < 1) fail("the block size must be positive, but is {}", block);
}

}  // namespace

std::vector<Expr> spliced(std::vector<Expr> items, size_t first, size_t count,
                          const std::vector<Expr>& replacement) {
  const auto begin = items.begin() + static_cast<ptrdiff_t>(first);
  items.insert(items.erase(begin, begin + static_cast<ptrdiff_t>(count)), replacement.begin(),
               replacement.end());
  return items;
}

Tensor transpose(const Tensor& x, const Axes& order) {
  if (order.size() != x.rank()) {
    fail("[{}] is not an order of the input's {} axes", fmt::join(order, ", "), x.rank());
  }
  const auto sources = resolve_axes(order, x.rank());
  if (std::ranges::is_sorted(sources)) return x;
  const auto element = [&](const Indices& at) {
    Indices source(x.rank());
    for (size_t axis = 0; axis < x.rank(); ++axis) source[sources[axis]] = at[axis];
    return x(source);
  };
  return compute(map(sources, [&](size_t axis) { return x.shape()[axis]; }), element, "transpose");
}

Tensor move_axis(const Tensor& x, size_t from, size_t to) {
  Axes order = axes_from(0, x.rank());
  order.erase(order.begin() + static_cast<ptrdiff_t>(from));
  order.insert(order.begin() + static_cast<ptrdiff_t>(to), static_cast<int64_t>(from));
  return transpose(x, order);
}

Tensor slice(const Tensor& x, int64_t axis, const Expr& start, const Expr& stop, int64_t step) {
  if (step == 0) fail("the step of a slice must not be 0");
  step = std::clamp(step, -kFar, kFar);
  const size_t along = resolve_axis(axis, x.rank());
  const Expr& extent = x.shape()[along];
  const Expr lowest = step > 0 ? 0 : -1;
  const Expr first = resolve_bound(start, extent, lowest, extent + lowest);
  const Expr end = resolve_bound(stop, extent, lowest, extent + lowest);
  const Expr length = simplify(max(ceil_div(step > 0 ? end - first : first - end, std::abs(step)), 0));
  return strided(x, along, first, length, can_prove(length <= 1) ? 1 : step, "slice");
}

Tensor row_of(const Tensor& x, size_t axis, const Expr& position) {
  const auto element = [&](const Indices& at) { return x(spliced(at, axis, 0, {position})); };
  return compute(spliced(x.shape(), axis, 1, {}), element, "row");
}

Tensor reverse(const Tensor& x, int64_t axis) {
  const size_t along = resolve_axis(axis, x.rank());
  return strided(x, along, x.shape()[along] - 1, x.shape()[along], -1, "reverse");
}

std::vector<Tensor> split(const Tensor& x, int64_t axis, const std::vector<Expr>& lengths) {
  const size_t along = resolve_axis(axis, x.rank());
  std::vector<Tensor> parts;

  Expr start = 0;
  for (const Expr& length : lengths) {
    require((length >= 0) & (length <= x.shape()[along]), "one of the lengths {} does not fit axis {}",
            lengths, axis);
    parts.push_back(strided(x, along, start, length, 1, "split"));
    start = simplify(start + length);
  }
  require(start == x.shape()[along], "the lengths {} do not add up to the {} cells of axis {}", lengths,
          x.shape()[along], axis);
  return parts;
}

Tensor tile(const Tensor& x, const std::vector<Expr>& repeats) {
  if (repeats.size() != x.rank()) {
    fail("there are repeats for {} axes, but the input has {}", repeats.size(), x.rank());
  }
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    require(repeats[axis] >= 0, "one of the repeats {} is negative", repeats);
    shape.push_back(simplify(element_count({x.shape()[axis], repeats[axis]})));
  }
  const auto element = [&](Indices at) {
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      if (!is_int(repeats[axis], 1)) at[axis] = at[axis] % x.shape()[axis];
    }
    return x(at);
  };
  return compute(shape, element, "tile");
}

Tensor depth_to_space(const Tensor& x, int64_t block, BlockOrder order) {
  check_blocks(x, block);
  const Shape& from = x.shape();
  const Expr cells = element_count({block, block});
  require(from[1] % cells == 0, "{} channels do not divide into blocks of {} x {}", from[1], block, block);
  const Expr depth = simplify(from[1] / cells);
  const auto element = [&](const Indices& at) {
    const Expr place = at[2] % block * block + at[3] % block;
    const Expr channel = order == BlockOrder::PlaceFirst ? place * depth + at[1] : at[1] * cells + place;
    return x(at[0], channel, at[2] / block, at[3] / block);
  };
  return compute({from[0], depth, from[2] * block, from[3] * block}, element, "depth_to_space",
                 {"n", "c", "h", "w"});
}

Tensor space_to_depth(const Tensor& x, int64_t block, BlockOrder order) {
  check_blocks(x, block);
  const Shape& from = x.shape();
  const Expr cells = element_count({block, block});
  require((from[2] % block == 0) & (from[3] % block == 0),
          "the image {} does not divide into blocks of {} x {}", from, block, block);
  const auto element = [&](const Indices& at) {
    const Expr place = order == BlockOrder::PlaceFirst ? at[1] / from[1] : at[1] % cells;
    const Expr channel = order == BlockOrder::PlaceFirst ? at[1] % from[1] : at[1] / cells;
    return x(at[0], channel, at[2] * block + place / block, at[3] * block + place % block);
  };
  const Shape shape = {from[0], from[1] * cells, from[2] / block, from[3] / block};
  return compute(shape, element, "space_to_depth", {"n", "c", "h", "w"});
}

}  // namespace kiln::ops
