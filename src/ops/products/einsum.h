#pragma once

#include <string_view>
#include <vector>

#include "kiln/ops.h"

namespace kiln::ops {

/// NumPy's `einsum`. Operands are multiplied two at a time, so each step is an ordinary contraction.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

}  // namespace kiln::ops
