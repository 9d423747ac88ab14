// Each input cell adds a window of products to the output, and the windows lie a stride apart. Output cells
// collect from the windows that hold them, so nothing is scattered, and no product is with a gap between
// cells.
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/images/conv.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

Expr transposed_extent(const WindowAxis& axis) {
  const Expr extent =
      simplify((axis.extent - 1) * axis.stride + axis.span() - axis.pad.before - axis.pad.after);
  require(extent >= 0, "the pads remove more than the whole output along '{}'", axis.name);
  return extent;
}

/// The sum, over the windows that hold each cell of an image, of `term(cell, window, tap)`.
Tensor add_up_windows(const Shape& shape, const WindowAxes& axes, const Shape& windows,
                      FunctionRef<Expr(const Indices&, const Indices&, const Indices&)> term,
                      std::string name) {
  // Without dilation, only every stride-th tap can fall on a given cell.
  const auto steps = map(axes, [](const WindowAxis& axis) {
    return reduce_axis(axis.dilation == 1 ? simplify(ceil_div(axis.kernel, axis.stride)) : axis.kernel,
                       "k" + axis.name);
  });
  const auto element = [&](const Indices& at) {
    Indices holder;
    Indices taps;
    std::vector<Expr> exists;
    for (size_t i = 0; i < axes.size(); ++i) {
      const WindowAxis& axis = axes[i];
      const Expr place = at[2 + i] + axis.pad.before;
      if (axis.dilation == 1) {
        holder.push_back(place / axis.stride - steps[i]);
        taps.push_back(place % axis.stride + steps[i] * axis.stride);
        exists.push_back(taps[i] < axis.kernel);
      } else {
        const Expr start = place - steps[i] * axis.dilation;
        holder.push_back(start / axis.stride);
        taps.push_back(steps[i]);
        exists.push_back(start % axis.stride == 0);
      }
      exists.push_back((holder[i] >= 0) & (holder[i] < windows[i]));
    }
    const Expr value = term(at, holder, taps);
    const Expr held = if_then_else(all_of(exists), value, constant(value.dtype(), 0));
    return value.dtype() == DType::Bool ? kiln::reduce_max(held, steps) : sum(held, steps);
  };
  return compute(shape, element, std::move(name), axis_names({"n", "c"}, axes));
}

/// The operands, widened, with the channels of one group.
struct Operands {
  Tensor x;
  Tensor weight;
  WindowAxes axes;
  int64_t groups;

  Expr inputs() const { return simplify(weight.shape()[0] / groups); }
  const Expr& outputs() const { return weight.shape()[1]; }
  Shape result_shape() const {
    return concatenated({x.shape()[0], simplify(outputs() * groups)}, map(axes, transposed_extent));
  }
  Expr group_of(const Expr& channel, const Expr& per_group) const {
    return groups == 1 ? 0 : channel / per_group;
  }
  Expr within_group(const Expr& channel, const Expr& per_group) const {
    return groups == 1 ? channel : channel % per_group;
  }
};

/// Whether every output cell takes the same number of taps, one from each of a run of neighbouring inputs.
bool has_equal_phases(const WindowAxis& axis) {
  return axis.stride == 1 || (axis.dilation == 1 && can_prove_equal(axis.kernel % axis.stride, 0));
}

/// The cells at each place within a stride, a phase, are an ordinary convolution with every stride-th tap.
/// One convolution computes all phases as channels, and a view interleaves them.
Tensor by_phases(const Operands& operands) {
  const auto& [x, weight, axes, groups] = operands;
  const Shape phases =
      map(axes, [](const WindowAxis& axis) { return int_constant(DType::I64, axis.stride); });
  const Shape taps = map(axes, [](const WindowAxis& axis) { return simplify(axis.kernel / axis.stride); });
  const Shape channel_digits = concatenated(concatenated({groups}, phases), {operands.outputs()});
  const auto mirrored = [&](const Indices& at) {
    const Indices digits = delinearize(at[0], channel_digits);
    Indices source = {digits.front() * operands.inputs() + at[1], digits.back()};
    for (size_t i = 0; i < axes.size(); ++i)
      source.push_back((taps[i] - 1 - at[2 + i]) * phases[i] + digits[1 + i]);
    return weight(source);
  };
  const Tensor filters =
      compute(concatenated({simplify(element_count(channel_digits)), operands.inputs()}, taps), mirrored,
              "flip", axis_names({"co", "ci"}, axes));

  const Shape shape = operands.result_shape();
  Window window{.dilations = map(axes, &WindowAxis::dilation)};
  for (size_t i = 0; i < axes.size(); ++i) {
    const WindowAxis& axis = axes[i];
    const Expr first = axis.pad.before / axis.stride;
    const Expr last = (axis.pad.before + shape[2 + i] - 1) / axis.stride;
    window.pads.push_back(
        {simplify((taps[i] - 1) * axis.dilation - first), simplify(last + 1 - axis.extent)});
  }
  const Tensor by_phase = plain_conv(x, filters, window, groups);
  if (is_int(element_count(phases), 1)) return by_phase;

  const auto element = [&](const Indices& at) {
    Indices digits = {operands.group_of(at[1], operands.outputs())};
    Indices source = {at[0], {}};
    for (size_t i = 0; i < axes.size(); ++i) {
      const Expr place = at[2 + i] + axes[i].pad.before % axes[i].stride;
      digits.push_back(place % axes[i].stride);
      source.push_back(place / axes[i].stride);
    }
    digits.push_back(operands.within_group(at[1], operands.outputs()));
    source[1] = linearize(digits, channel_digits);
    return by_phase(source);
  };
  return compute(shape, element, "interleave", axis_names({"n", "c"}, axes));
}

/// One matrix product gives every window, and a second stage adds them up. Filling the phases up with zeros
/// instead would carry a NaN to cells that do not depend on it.
Tensor by_windows(const Operands& operands) {
  const auto& [x, weight, axes, groups] = operands;
  const Shape kernel = map(axes, &WindowAxis::kernel);
  const Shape cells = map(axes, &WindowAxis::extent);
  if (is_int(operands.inputs(), 1)) {
    const auto product = [&](const Indices& at, const Indices& cell, const Indices& taps) {
      const Expr input = operands.group_of(at[1], operands.outputs());
      return x(concatenated({at[0], input}, cell)) *
             weight(concatenated({input, operands.within_group(at[1], operands.outputs())}, taps));
    };
    return add_up_windows(operands.result_shape(), axes, cells, product, "conv_transpose");
  }

  // As [image, group, tap and channel, cell...].
  const Shape column_digits = concatenated(kernel, {operands.outputs()});
  const Expr ci = reduce_axis(operands.inputs(), "ci");
  const auto product = [&](const Indices& at) {
    const Indices digits = delinearize(at[2], column_digits);
    const Expr input = at[1] * operands.inputs() + ci;
    const Expr factor = weight(concatenated({input, digits.back()}, spliced(digits, kernel.size(), 1, {})));
    return sum(x(spliced(at, 1, 2, {input})) * factor, {ci});
  };
  const Tensor windows =
      compute(concatenated({x.shape()[0], groups, simplify(element_count(column_digits))}, cells), product,
              "windows", axis_names({"n", "g", "co"}, axes));
  const auto term = [&](const Indices& at, const Indices& cell, const Indices& taps) {
    const Expr column =
        linearize(concatenated(taps, {operands.within_group(at[1], operands.outputs())}), column_digits);
    return windows(concatenated({at[0], operands.group_of(at[1], operands.outputs()), column}, cell));
  };
  return add_up_windows(operands.result_shape(), axes, cells, term, "conv_transpose");
}

}  // namespace

Tensor plain_conv_transpose(const Tensor& x, const Tensor& weight, const Window& window, int64_t groups) {
  const Operands operands{widen(x), widen(weight), check_conv_operands(x, weight, window, groups), groups};
  check_input_channels(x, weight.shape()[0]);
  // Phases of a depthwise filter would be channels that share an input, which vectors do not suit.
  const bool is_strided =
      std::ranges::any_of(operands.axes, [](const WindowAxis& axis) { return axis.stride > 1; });
  const bool is_depthwise = groups > 1 && is_int(operands.inputs(), 1);
  const bool suits_phases =
      std::ranges::all_of(operands.axes, has_equal_phases) && !(is_strided && is_depthwise);
  return cast(suits_phases ? by_phases(operands) : by_windows(operands), x.dtype());
}

Tensor col2im(const Tensor& columns, const Shape& image, const Shape& kernel, const Window& window) {
  check_rank(columns, 3, "the input");
  check_extents(image, "the image");
  const Expr tap_count = element_count(kernel);
  const Shape shape = concatenated({columns.shape()[0], simplify(columns.shape()[1] / tap_count)}, image);
  const WindowAxes axes = window_axes(placeholder(shape), kernel, window);
  const Shape windows = map(axes, &WindowAxis::window_count);
  check_shape(columns, {shape[0], shape[1] * tap_count, element_count(windows)}, "the input");

  const Tensor terms = widen(columns);
  const auto term = [&](const Indices& at, const Indices& holder, const Indices& taps) {
    return terms(at[0], at[1] * tap_count + linearize(taps, kernel), linearize(holder, windows));
  };
  return cast(add_up_windows(shape, axes, windows, term, "col2im"), columns.dtype());
}

}  // namespace kiln::ops
