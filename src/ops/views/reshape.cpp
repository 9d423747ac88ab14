// A reshape is a view. Axes are matched in the shortest runs that hold equally many elements, so that only
// those that are merged or split need any arithmetic:
//
//     [n, 12, 64, t] to [n, 768, t]      y[a, b, c] = x[a, b / 64, b % 64, c]
#include "ops/check.h"
#include "ops/views/view.h"
#include "support/containers.h"
#include "support/limits.h"

namespace kiln::ops {
namespace {

using Positions = std::vector<size_t>;

// Axes of the input and of the result that hold the same elements.
struct Group {
  Positions from;
  Positions to;
};

std::vector<Expr> pick(const std::vector<Expr>& items, const Positions& positions) {
  return map(positions, [&](size_t position) { return items[position]; });
}

Positions non_unit_axes(const Shape& shape) {
  Positions axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_int(shape[axis], 1)) axes.push_back(axis);
  }
  return axes;
}

// The shortest runs at the front of `rest` that provably match, or else all of it.
Group leading_group(const Group& rest, const Shape& from, const Shape& to) {
  Group group;
  for (const size_t from_axis : rest.from) {
    group.from.push_back(from_axis);
    group.to.clear();
    for (const size_t to_axis : rest.to) {
      group.to.push_back(to_axis);
      if (can_prove_equal(element_count(pick(from, group.from)), element_count(pick(to, group.to)))) {
        return group;
      }
    }
  }
  return rest;
}

// Only axes that are merged or split share a group, so the others keep plain indices.
std::vector<Group> match_axes(const Shape& from, const Shape& to) {
  std::vector<Group> groups;
  Group rest = {non_unit_axes(from), non_unit_axes(to)};
  while (!rest.from.empty()) {
    const Group& group = groups.emplace_back(leading_group(rest, from, to));
    rest.from.erase(rest.from.begin(), rest.from.begin() + std::ssize(group.from));
    rest.to.erase(rest.to.begin(), rest.to.begin() + std::ssize(group.to));
  }
  return groups;
}

Shape resolve_shape(const Shape& from, const Shape& requested) {
  // Ahead of the tensor's own check, since what follows takes more than linear time.
  if (requested.size() > limits::kRank) {
    fail<UnsupportedError>("the new shape has rank {}, and the limit is {}", requested.size(), limits::kRank);
  }
  Shape shape = map(requested, simplify);
  const Expr count = element_count(from);
  const auto is_open = [](const Expr& extent) { return is_int(extent, -1); };
  if (std::ranges::count_if(shape, is_open) > 1) fail("the shape {} has -1 more than once", describe(shape));

  if (const auto open = std::ranges::find_if(shape, is_open); open != shape.end()) {
    *open = 1;
    const Expr others = simplify(element_count(shape));
    if (is_int(others, 0)) fail("the shape {} leaves -1 undecided, as it has a zero", describe(requested));
    *open = simplify(exact_quotient(count, others).value_or(count / others));
  }
  for (const Expr& extent : shape) {
    require(extent >= 0, "the shape {} has a negative extent", requested);
  }
  require(element_count(shape) == count, "the shapes {} and {} differ in their number of elements", from,
          requested);
  return shape;
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  const Shape to = resolve_shape(x.shape(), shape);
  if (can_prove_equal(x.shape(), to)) return x;
  const std::vector<Group> groups = match_axes(x.shape(), to);
  const auto element = [&](const Indices& at) {
    Indices source(x.rank(), 0);
    for (const Group& group : groups) {
      const Expr position = linearize(pick(at, group.to), pick(to, group.to));
      const Indices parts = delinearize(position, pick(x.shape(), group.from));
      for (size_t i = 0; i < parts.size(); ++i) source[group.from[i]] = parts[i];
    }
    return x(source);
  };
  return compute(to, element, "reshape");
}

Tensor flatten(const Tensor& x, size_t first_column_axis) {
  const auto middle = x.shape().begin() + static_cast<ptrdiff_t>(first_column_axis);
  return reshape(x, {element_count({x.shape().begin(), middle}), element_count({middle, x.shape().end()})});
}

Tensor squeeze(const Tensor& x, const Axes& axes) {
  const std::vector<bool> is_removed = axis_mask(axes, x.rank());
  Positions kept;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (is_removed[axis]) {
      require(x.shape()[axis] == 1, "axis {} of the shape {} is not 1", axis, x.shape());
    } else {
      kept.push_back(axis);
    }
  }
  const auto element = [&](const Indices& at) {
    Indices source(x.rank(), 0);
    for (size_t i = 0; i < kept.size(); ++i) source[kept[i]] = at[i];
    return x(source);
  };
  return compute(pick(x.shape(), kept), element, "squeeze");
}

Tensor unsqueeze(const Tensor& x, const Axes& axes) {
  Shape shape;
  auto next = x.shape().begin();
  for (const bool is_new : axis_mask(axes, x.rank() + axes.size())) shape.push_back(is_new ? 1 : *next++);
  return reshape(x, shape);
}

}  // namespace kiln::ops
