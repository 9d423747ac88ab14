#pragma once

#include <string_view>

#include "kiln/ops.h"

namespace kiln::ops {

/// An integer or a small float `q` stands for `(q - zero_point) * scale`. Both broadcast to the tensor that
/// they describe.
struct Quantization {
  Tensor scale;
  Tensor zero_point;
};

/// Makes a scale or zero point broadcast to `x`. It is one value, or a vector along `axis`, or has an element
/// for each `block` cells along it.
Tensor align_parameter(const Tensor& parameter, const Tensor& x, int64_t axis, int64_t block,
                       std::string_view what);

/// `x - zero_point` as int32. The zero point may be undefined.
Tensor recenter(const Tensor& x, const Tensor& zero_point);

/// Divides in the type `precision`, rounds halves to even, and saturates. The zero point gives the type.
/// Only a small float can overflow instead.
Tensor quantize(const Tensor& x, const Quantization& to, DType precision, bool saturates = true);

Tensor dequantize(const Tensor& x, const Quantization& from, DType dtype);

/// Quantises int32 sums of products of two operands that have these scales.
Tensor requantize(const Tensor& sums, const Tensor& first_scale, const Tensor& second_scale,
                  const Quantization& to);

/// Spreads uint8 over the range of `x`, widened to hold zero.
Quantization fit_quantization(const Tensor& x);

}  // namespace kiln::ops
