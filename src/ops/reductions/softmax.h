#pragma once

#include "kiln/ops.h"

namespace kiln::ops {

/// `softmax`, except that a row of nothing but minus infinity gives zeros, and not NaN.
Tensor masked_softmax(const Tensor& x, int64_t axis);

}  // namespace kiln::ops
