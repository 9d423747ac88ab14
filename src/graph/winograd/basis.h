#pragma once

#include <vector>

#include "ir/expr.h"

namespace kiln {

/// Winograd's minimal filtering along one axis. A line of inputs and a filter are each moved to `points()`
/// numbers, whose products, moved back, are `outputs` results of the convolution.
struct WinogradBasis {
  using Line = std::vector<Expr>;

  int64_t outputs = 0;
  int64_t taps = 0;
  /// At most `taps`.
  int64_t stride = 1;

  /// Also how many inputs a line has.
  int64_t points() const { return (outputs - 1) * stride + taps; }

  /// Whether float32 has the digits for it.
  bool is_accurate() const;

  /// The most by which an output magnifies the rounding of what one input adds to the products.
  double amplification() const;

  /// `points()` rows of `taps` numbers.
  std::vector<std::vector<double>> filter_matrix() const;
  Line transform_input(const Line& inputs) const;
  Line transform_output(const Line& products) const;
};

}  // namespace kiln
