// Convolutions in the plain layout. Each is a stage that pads, and then one sum of products:
//
//     y[n, co, w] = sum over ci and kw of padded[n, ci, w * stride + kw * dilation] * weight[co, ci, kw]
//
// Passes and rules recognise that form, so padding and bias must stay stages of their own.
#include "ops/images/conv.h"

#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/images/window.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

// The three forms below read an input that is padded already.

Shape output_shape(const Shape& leading, const WindowAxes& axes) {
  return concatenated(leading, map(axes, &WindowAxis::window_count));
}

Tensor dense_conv(const Tensor& x, const Tensor& weight, const WindowAxes& axes) {
  const Expr ci = reduce_axis(weight.shape()[1], "ci");
  const auto taps = window_taps(axes);
  const auto element = [&](const Indices& at) {
    const Expr cell = x(concatenated({at[0], ci}, tap_position(axes, at, taps)));
    return sum(cell * weight(concatenated({at[1], ci}, taps)), concatenated({ci}, taps));
  };
  const Shape shape = output_shape({x.shape()[0], weight.shape()[0]}, axes);
  return compute(shape, element, "conv", axis_names({"n", "co"}, axes));
}

Tensor depthwise_conv(const Tensor& x, const Tensor& weight, const WindowAxes& axes, int64_t groups) {
  const Expr multiplier = simplify(weight.shape()[0] / groups);
  const auto taps = window_taps(axes);
  const auto element = [&](const Indices& at) {
    const Expr cell = x(concatenated({at[0], at[1] / multiplier}, tap_position(axes, at, taps)));
    return sum(cell * weight(concatenated({at[1], 0}, taps)), taps);
  };
  const Shape shape = output_shape({x.shape()[0], weight.shape()[0]}, axes);
  return compute(shape, element, "depthwise_conv", axis_names({"n", "c"}, axes));
}

// The group is an axis of its own, so that every index stays affine.
Tensor grouped_conv(const Tensor& x, const Tensor& weight, const WindowAxes& axes, int64_t groups) {
  const Expr outputs_per_group = simplify(weight.shape()[0] / groups);
  const Expr& inputs_per_group = weight.shape()[1];
  const Expr ci = reduce_axis(inputs_per_group, "ci");
  const auto taps = window_taps(axes);
  const auto element = [&](const Indices& at) {
    const Expr cell = x(concatenated({at[0], at[1] * inputs_per_group + ci}, tap_position(axes, at, taps)));
    const Expr factor = weight(concatenated({at[1] * outputs_per_group + at[2], ci}, taps));
    return sum(cell * factor, concatenated({ci}, taps));
  };
  const Shape shape = output_shape({x.shape()[0], groups, outputs_per_group}, axes);
  const Tensor by_group = compute(shape, element, "grouped_conv", axis_names({"n", "g", "co"}, axes));
  return reshape(by_group, output_shape({x.shape()[0], weight.shape()[0]}, axes));
}

}  // namespace

WindowAxes check_conv_operands(const Tensor& x, const Tensor& weight, const Window& window, int64_t groups) {
  check_min_rank(x, 3, "the input");
  check_rank(weight, x.rank(), "the weight");
  check_same_type({x, weight});
  require(weight.shape()[0] % groups == 0, "the weight's {} channels do not divide into {} groups",
          weight.shape()[0], groups);
  return window_axes(x, Shape(weight.shape().begin() + 2, weight.shape().end()), window);
}

void check_input_channels(const Tensor& x, const Expr& expected) {
  require(x.shape()[1] == expected, "the weight has {} input channels, but the input has {}", expected,
          x.shape()[1]);
}

Tensor plain_conv(const Tensor& x, const Tensor& weight, const Window& window, int64_t groups) {
  const WindowAxes axes = check_conv_operands(x, weight, window, groups);
  check_input_channels(x, weight.shape()[1] * groups);

  const Tensor padded = pad_image(widen(x), axes, 0);
  const Tensor factors = widen(weight);
  if (groups == 1) return cast(dense_conv(padded, factors, axes), x.dtype());
  const bool is_depthwise = is_int(weight.shape()[1], 1) && is_const(weight.shape()[0]);
  return cast((is_depthwise ? depthwise_conv : grouped_conv)(padded, factors, axes, groups), x.dtype());
}

}  // namespace kiln::ops
