#pragma once

#include <optional>
#include <vector>

#include "compute/stage.h"
#include "kiln/schedule.h"

namespace kiln {

/// One side of a contraction. In `sum(x[m, k] * (float32(q[k, n]) * scale[k // 32, n]))`, the right operand
/// has the load `q[k, n]`, the side load `scale[k // 32, n]`, and the own axis `n`.
///
/// It may be any expression over those loads, so a new way to store a weight is only a new expression.
struct Operand {
  /// What is multiplied: the load, or an expression that decodes it.
  Expr value;
  /// The read that has the most elements.
  Expr load;
  /// Scales, zero points and tables. They vary only along axes of the load.
  std::vector<Expr> side_loads;
  /// The real axes of the result that it has and the other operand lacks.
  std::vector<Axis> own_axes;
  /// Whether a window slides over it, as over a convolution's input.
  bool slides = false;

  const Buffer& buffer() const { return load->buffer(); }
  /// How many columns lie side by side, if it has been packed.
  std::optional<int64_t> panel_width() const { return buffer()->panel_width; }
  /// The value before a last cast widens it. Copies hold this, since it is smaller.
  const Expr& narrow_value() const;
  /// Whether it takes more than a load and a cast.
  bool is_decoded() const { return !equal(narrow_value(), load); }
  /// Whether it has a condition, without which a load might be out of bounds.
  bool is_guarded() const;
};

/// A sum of products of two operands: a matmul, a convolution, a depthwise convolution or a dot product.
///
///     result[batch, rows, columns] = sum over depth and window of left * right
///
/// It is the one account of which operand is which, for graph passes, primitives and rules alike.
struct Contraction {
  Stage stage;
  /// If only one operand has the axis along which the result is contiguous, that is the right one. Otherwise
  /// they stand as they were written.
  Operand left;
  Operand right;
  /// The axes of the result that are neither rows nor columns.
  std::vector<Axis> batch;
  /// The reduction axes that slide, and the others.
  std::vector<Axis> window;
  std::vector<Axis> depth;

  const std::vector<Axis>& rows() const { return left.own_axes; }
  const std::vector<Axis>& columns() const { return right.own_axes; }
  /// The real reduction axes, in the stage's order.
  std::vector<Axis> steps() const;

  /// `Contraction` if an element serves many results, `Window` for a depthwise filter, and else `Reduction`.
  Pattern pattern() const;
  Contraction swapped() const;
};

/// The operands are the two sides of the last multiplication, except that small integers go with their scale:
/// `x * float32(q) * scale` is `x * (float32(q) * scale)`.
std::optional<Contraction> match_contraction(const Stage& stage);

/// The same with the weights on the right: the one operand that follows from `constants` alone.
std::optional<Contraction> match_with_weights(const Stage& stage, const BufferSet& constants);

/// The same with the filter on the right, constant or not, and the operand that it slides over on the left.
std::optional<Contraction> match_with_filter(const Stage& stage);

/// Whether an index of the load adds a reduction axis to a spatial one.
bool slides(const Stage& stage, const Expr& load);

/// The number of points of the axes, at typical sizes.
int64_t typical_count(const std::vector<Axis>& axes);

}  // namespace kiln
