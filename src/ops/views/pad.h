#pragma once

#include <string>
#include <vector>

#include "kiln/ops.h"

namespace kiln::ops {

/// `pad` in Constant mode, with names for the axes. Returns `x` itself if every pad is zero.
Tensor pad_with(const Tensor& x, const std::vector<Padding>& pads, const Expr& value,
                const std::vector<std::string>& axis_names = {});

}  // namespace kiln::ops
