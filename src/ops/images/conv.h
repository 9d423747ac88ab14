#pragma once

#include "kiln/ops.h"
#include "ops/images/window.h"

namespace kiln::ops {

/// What a convolution and its transpose both ask of their operands.
WindowAxes check_conv_operands(const Tensor& x, const Tensor& weight, const Window& window, int64_t groups);
void check_input_channels(const Tensor& x, const Expr& expected);

// The convolutions in the plain layout. `groups` is positive.

Tensor plain_conv(const Tensor& x, const Tensor& weight, const Window& window, int64_t groups);
Tensor plain_conv_transpose(const Tensor& x, const Tensor& weight, const Window& window, int64_t groups);

/// Adds up the windows of an image of the extents `image`. `columns` is [batch, channels * taps, windows].
Tensor col2im(const Tensor& columns, const Shape& image, const Shape& kernel, const Window& window);

}  // namespace kiln::ops
