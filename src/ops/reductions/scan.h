#pragma once

#include "ir/opcode.h"
#include "kiln/ops.h"

namespace kiln::ops {

struct ScanOptions {
  /// Each result leaves out the element at its own position.
  bool exclusive = false;
  /// Runs from the end of the axis.
  bool reverse = false;
};

/// Running results along `axis` of `op`, which is Add or Mul.
Tensor scan(const Tensor& x, int64_t axis, Op op, const ScanOptions& options = {});

/// log(cumsum(exp(x))), which does not overflow.
Tensor log_cumsum_exp(const Tensor& x, int64_t axis);

}  // namespace kiln::ops
