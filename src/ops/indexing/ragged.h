#pragma once

#include <vector>

#include "ops/indexing/selection.h"

namespace kiln::ops {

/// A list of tensors whose number and shapes only a run knows, as a padded tensor and a table of shapes:
///
///     [1, 2, 3], [4]      ->      padded = [[1, 2, 3], [4, 0, 0]],  shapes = [[3], [1]]
///
/// Inserting or erasing copies the whole, so a loop that appends n elements moves some n^2 of them.
struct Ragged {
  /// [count, ...]: each element, from the origin of its row. One of a lower rank has axes of 1 after its own.
  Tensor padded;
  /// int64 [count, rank]: each element's extents, and -1 for the axes that it lacks.
  Tensor shapes;
  /// For each axis, whether every element is known to fill it.
  std::vector<bool> is_uniform;
  size_t least_rank = 0;

  const Expr& count() const { return padded.shape()[0]; }
  /// The greatest rank that an element may have.
  size_t rank() const { return is_uniform.size(); }
  const Expr& room(size_t axis) const { return padded.shape()[axis + 1]; }

  /// Forgets what is not known of `other` too, which has the same rank.
  void weaken_to(const Ragged& other);
};

/// There must be at least one.
Ragged to_ragged(const std::vector<Tensor>& elements);

/// No elements, in rows of this shape.
Ragged empty_ragged(DType dtype, const Shape& room);

/// With room for elements of a higher rank.
Ragged widened(const Ragged& list, size_t rank);
/// For a reader that takes only elements of this rank.
Ragged narrowed(const Ragged& list, size_t rank);

/// The parts of `x` along an axis, where `lengths` is an int64 vector that adds up to its extent.
Ragged parts_of(const Tensor& x, size_t axis, const Tensor& lengths, const CountReader& read);
/// The same for parts of one length, but for a shorter last one.
Ragged chunks_of(const Tensor& x, size_t axis, const Expr& length);
/// The rows of a tensor.
Ragged rows_of(const Tensor& x);

// In these two, `position` is an expression over dimensions, and must be in range.
Ragged inserted(const Ragged& list, const Expr& position, const Tensor& element);
Ragged erased(const Ragged& list, const Expr& position);

// These are for lists of one rank.
Tensor element_of(const Ragged& list, const Expr& position, const CountReader& read);
/// The elements side by side along an axis that they have, and along a new first one.
Tensor concatenate(const Ragged& list, size_t axis, const CountReader& read);
Tensor stack(const Ragged& list, const CountReader& read);

}  // namespace kiln::ops
