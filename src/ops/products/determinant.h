#pragma once

#include "kiln/ops.h"

namespace kiln::ops {

/// Of each matrix in the last two axes, by Gaussian elimination with partial pivoting.
Tensor determinant(const Tensor& x);

}  // namespace kiln::ops
