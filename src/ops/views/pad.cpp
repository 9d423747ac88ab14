#include "ops/views/pad.h"

#include "ops/check.h"

namespace kiln::ops {
namespace {

bool is_zero(const Padding& pad) { return can_prove_equal(pad.before, 0) && can_prove_equal(pad.after, 0); }

Shape padded_shape(const Tensor& x, const std::vector<Padding>& pads) {
  if (pads.size() != x.rank()) {
    fail("there are pads for {} axes, but the input has {}", pads.size(), x.rank());
  }
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const auto& [before, after] = pads[axis];
    const Expr& extent = x.shape()[axis];
    require(max(before, after) < kFar, "the pads of axis {} are too large", axis);
    shape.push_back(simplify(extent + before + after));
    require((min(before, after) > -kFar) & (shape.back() >= 0),
            "the pads remove more than the {} cells of axis {}", extent, axis);
  }
  return shape;
}

// The cell of [0, extent) that stands at `position`, which lies at most `reach` outside.
Expr fold_inside(const Expr& position, const Expr& extent, const Expr& reach, PadMode mode) {
  const auto clamped = [&](const Expr& cell) { return min(max(cell, 0), extent - 1); };
  if (mode == PadMode::Edge) return clamped(position);
  // Pads that are shorter than the axis need no division, which vectors lack. The clamps are for the proof
  // that the read is in bounds.
  if (mode == PadMode::Wrap) {
    const Expr once = position + select(position < 0, extent, select(position < extent, 0, -extent));
    return clamped(if_then_else(reach <= extent, once, position % extent));
  }
  const Expr period = max(extent * 2 - 2, 1);
  const auto mirrored = [&](const Expr& distance) { return min(distance, period - distance); };
  return clamped(
      if_then_else(reach < extent, mirrored(max(position, -position)), mirrored(position % period)));
}

// Negative pads crop first, so the cells that they remove are not repeated.
Tensor pad_by_repeating(const Tensor& x, const std::vector<Padding>& pads, PadMode mode) {
  const Shape shape = padded_shape(x, pads);
  const auto element = [&](Indices at) {
    Indices folded = at;
    std::vector<Expr> inside;
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      if (is_zero(pads[axis])) continue;
      const auto& [before, after] = pads[axis];
      const Expr kept = simplify(x.shape()[axis] + min(before, 0) + min(after, 0));
      require((kept > 0) | (shape[axis] == 0), "axis {} has no cells to pad with", axis);
      const Expr position = at[axis] - max(before, 0);
      inside.push_back((position >= 0) & (position < kept));
      folded[axis] = fold_inside(position, kept, max(before, after), mode) - min(before, 0);
      at[axis] = position - min(before, 0);
    }
    // Inside, the cells are neighbours, and need no division to find.
    return if_then_else(all_of(inside), x(at), x(folded));
  };
  return compute(shape, element, "pad");
}

}  // namespace

Tensor pad_with(const Tensor& x, const std::vector<Padding>& pads, const Expr& value,
                const std::vector<std::string>& axis_names) {
  const Shape shape = padded_shape(x, pads);
  if (std::ranges::all_of(pads, is_zero)) return x;
  const auto element = [&](Indices at) {
    std::vector<Expr> inside;
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      const auto& [before, after] = pads[axis];
      if (!can_prove(before <= 0)) inside.push_back(at[axis] >= before);
      if (!can_prove(after <= 0)) inside.push_back(at[axis] < simplify(before + x.shape()[axis]));
      at[axis] = at[axis] - before;
    }
    return if_then_else(all_of(inside), x(at), value);
  };
  return compute(shape, element, "pad", axis_names);
}

Tensor pad(const Tensor& x, const std::vector<Padding>& pads, PadMode mode, const Expr& value) {
  return mode == PadMode::Constant ? pad_with(x, pads, value) : pad_by_repeating(x, pads, mode);
}

}  // namespace kiln::ops
