#pragma once

#include <vector>

#include "kiln/ops.h"

namespace kiln::ops {

// Each random element is a hash of a key and of its own position. So it is a map like any other: no schedule,
// target or number of threads changes it, and computing it twice gives the same number.

/// A uint64 scalar. Different lists of integers give unrelated keys.
Tensor random_key(const std::vector<Expr>& words);

/// In [0, 1), with as many random digits as the float type has.
Tensor random_uniform(const Shape& shape, DType dtype, const Tensor& key);

/// With the mean 0 and the variance 1, as float32 or float64.
Tensor random_normal(const Shape& shape, DType dtype, const Tensor& key);

/// int64 [batch, count]: classes, drawn with the odds exp(logits), which are [batch, classes]. A logit that
/// is not finite has none.
Tensor random_classes(const Tensor& logits, const Expr& count, const Tensor& key);

}  // namespace kiln::ops
