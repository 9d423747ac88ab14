#pragma once

#include <functional>
#include <vector>

#include "kiln/ops.h"

namespace kiln::ops {

// Operators whose results are as long as the data makes them.

/// Turns a count, a tensor expression that lies between 0 and the extent `most`, into an extent.
using CountReader = std::function<Expr(const Expr& count, const Expr& most)>;

/// [rank, count]: the indices of the elements that are not zero.
Tensor nonzero(const Tensor& x, const CountReader& read);

/// The slices along `axis` for which a boolean vector is true. Those beyond its end are dropped.
Tensor compress(const Tensor& x, const Tensor& mask, int64_t axis, const CountReader& read);

/// The distinct rows of a matrix, each an int64 vector.
struct DistinctRows {
  /// Where each first stands.
  Tensor firsts;
  /// For each row of the matrix, which of them it is.
  Tensor inverse;
  Tensor counts;
};

/// `order` lists the rows in sorted order, equal ones by position. The results follow that order, or with
/// `by_position` the order in which they first stand. NaN equals NaN.
DistinctRows distinct_rows(const Tensor& rows, const Tensor& order, bool by_position,
                           const CountReader& read);

struct Suppression {
  /// The most boxes to keep of each class.
  Expr limit;
  /// A box goes if its intersection over union with a better one is above this.
  Expr overlap;
  /// If defined, so does a box whose score is not above this.
  Expr least_score;
  /// Boxes are (x, y, width, height) about a centre, instead of two opposite corners.
  bool is_centred = false;
};

/// Of `boxes` [batch, n, 4] with `scores` [batch, classes, n], those that are kept, as rows of (batch, class,
/// box). The best of each class come first.
Tensor non_max_suppression(const Tensor& boxes, const Tensor& scores, const Suppression& options,
                           const CountReader& read);

}  // namespace kiln::ops
