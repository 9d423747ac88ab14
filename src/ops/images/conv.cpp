#include "ops/images/conv.h"

#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/images/window.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

WindowAxes check_operands(const Tensor& x, const Tensor& weight, const Window& window, int64_t groups) {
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

// Sets the cells of `x` a stride apart, with zeros between them and a window's worth around them.
Tensor spread(const Tensor& x, const WindowAxes& axes) {
  Shape shape = x.shape();
  for (size_t i = 0; i < axes.size(); ++i) {
    const WindowAxis& axis = axes[i];
    const Expr output = (axis.extent - 1) * axis.stride + axis.span() - axis.pad.before - axis.pad.after;
    require(output >= 0, "the pads remove more than the whole output along '{}'", axis.name);
    shape[2 + i] = simplify(output + axis.span() - 1);
  }
  const auto element = [&](Indices at) {
    std::vector<Expr> on_cell;
    for (size_t i = 0; i < axes.size(); ++i) {
      const WindowAxis& axis = axes[i];
      const Expr position = at[2 + i] + axis.pad.before - (axis.span() - 1);
      on_cell.push_back((position >= 0) & (position < axis.extent * axis.stride) &
                        (position % axis.stride == 0));
      at[2 + i] = position / axis.stride;
    }
    return if_then_else(all_of(on_cell), x(at), 0);
  };
  return compute(shape, element, "spread", axis_names({"n", "c"}, axes));
}

// Mirrors the kernel, and swaps input and output channels within each group.
Tensor flip_weight(const Tensor& weight, const WindowAxes& axes, int64_t groups) {
  const Expr inputs_per_group = simplify(weight.shape()[0] / groups);
  const Expr& outputs_per_group = weight.shape()[1];
  const auto element = [&](const Indices& at) {
    const Expr group = at[0] / outputs_per_group;
    Indices source = {group * inputs_per_group + at[1], at[0] % outputs_per_group};
    for (size_t i = 0; i < axes.size(); ++i) source.push_back(axes[i].kernel - 1 - at[2 + i]);
    return weight(source);
  };
  const Shape shape =
      concatenated({outputs_per_group * groups, inputs_per_group}, map(axes, &WindowAxis::kernel));
  return compute(shape, element, "flip", axis_names({"co", "ci"}, axes));
}

}  // namespace

Tensor plain_conv(const Tensor& x, const Tensor& weight, const Window& window, int64_t groups) {
  const WindowAxes axes = check_operands(x, weight, window, groups);
  check_input_channels(x, weight.shape()[1] * groups);

  const Tensor padded = pad_image(widen(x), axes, 0);
  const Tensor factors = widen(weight);
  if (groups == 1) return cast(dense_conv(padded, factors, axes), x.dtype());
  const bool is_depthwise = is_int(weight.shape()[1], 1) && is_const(weight.shape()[0]);
  return cast((is_depthwise ? depthwise_conv : grouped_conv)(padded, factors, axes, groups), x.dtype());
}

// Written as an ordinary convolution, so that it gets that one's layouts and schedules.
Tensor plain_conv_transpose(const Tensor& x, const Tensor& weight, const Window& window, int64_t groups) {
  const WindowAxes axes = check_operands(x, weight, window, groups);
  check_input_channels(x, weight.shape()[0]);
  return plain_conv(spread(x, axes), flip_weight(weight, axes, groups), {.dilations = window.dilations},
                    groups);
}

// Each cell collects from the windows that hold it, so nothing is scattered.
Tensor col2im(const Tensor& columns, const Shape& image, const Shape& kernel, const Window& window) {
  check_rank(columns, 3, "the input");
  check_extents(image, "the image");
  const Expr tap_count = element_count(kernel);
  const Shape shape = concatenated({columns.shape()[0], simplify(columns.shape()[1] / tap_count)}, image);
  const WindowAxes axes = window_axes(placeholder(shape), kernel, window);
  const Shape windows = map(axes, &WindowAxis::window_count);
  check_shape(columns, {shape[0], shape[1] * tap_count, element_count(windows)}, "the input");

  const Tensor terms = widen(columns);
  const auto taps = window_taps(axes);
  const auto element = [&](const Indices& at) {
    Indices holder;
    std::vector<Expr> exists;
    for (size_t i = 0; i < axes.size(); ++i) {
      const Expr start = at[2 + i] + axes[i].pad.before - taps[i] * axes[i].dilation;
      holder.push_back(start / axes[i].stride);
      exists.push_back((start % axes[i].stride == 0) & (holder[i] >= 0) & (holder[i] < windows[i]));
    }
    const Expr term = terms(at[0], at[1] * tap_count + linearize(taps, kernel), linearize(holder, windows));
    const Expr held = if_then_else(all_of(exists), term, constant(terms.dtype(), 0));
    return terms.dtype() == DType::Bool ? kiln::reduce_max(held, taps) : sum(held, taps);
  };
  return cast(compute(shape, element, "col2im", axis_names({"n", "c"}, axes)), columns.dtype());
}

}  // namespace kiln::ops
