#pragma once

#include <span>

#include "arith/range.h"
#include "ir/expr.h"

namespace kiln::opencl {

/// Bounds every lane of a lowered expression, given bounds for its operands. The Analyzer cannot, since it
/// knows only int64 scalars. A float is bounded by whole numbers unless it is NaN, and a uint64 is read as if
/// it were signed.
Range range_of(const Expr& node, std::span<const Range> operands);

/// All that a type can hold.
Range range_of(DType dtype);

}  // namespace kiln::opencl
