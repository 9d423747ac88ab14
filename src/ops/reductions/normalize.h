#pragma once

#include "kiln/ops.h"

namespace kiln::ops {

/// Statistics along some axes, which stay with extent 1. They have the accumulator type.
struct Moments {
  Tensor mean;
  /// 1 / sqrt(variance + epsilon).
  Tensor inverse_deviation;
};

Moments moments(const Tensor& x, const Axes& axes, double epsilon);

/// `(x - mean) * inverse_deviation * scale + bias`, where `bias` may be undefined.
Tensor normalize(const Tensor& x, const Moments& moments, const Tensor& scale, const Tensor& bias);

/// Normalises each group of channels of each image. `scale` and `bias` have an element for each channel.
Tensor group_norm(const Tensor& x, const Expr& groups, const Tensor& scale, const Tensor& bias,
                  double epsilon);

/// Divides by the root of the mean square over the axes from `first_axis` on. The result has `scale`'s type.
Tensor rms_norm(const Tensor& x, const Tensor& scale, int64_t first_axis, double epsilon);

/// What `rms_norm` multiplies by, as `Moments` has it.
Tensor inverse_rms(const Tensor& x, int64_t first_axis, double epsilon);

/// Divides by the p-norm along `axis`; where that is zero, so is the result.
Tensor lp_normalize(const Tensor& x, int64_t p, int64_t axis);

struct ResponseNormOptions {
  int64_t size = 1;
  double alpha = 0;
  double beta = 0;
  double bias = 0;
};

/// `x / (bias + alpha * mean square of the nearest size channels) ^ beta`.
Tensor local_response_norm(const Tensor& x, const ResponseNormOptions& options);

}  // namespace kiln::ops
