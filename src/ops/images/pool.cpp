#include "ops/images/pool.h"

#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/math.h"
#include "ops/images/window.h"
#include "ops/reductions/reduce.h"
#include "ops/views/layout.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

WindowAxes pool_axes(const Tensor& x, const PoolOptions& options) {
  return window_axes(x, to_shape(options.kernel), options.window);
}

// Adds to the trailing pad what the last window of ceil_mode overhangs.
WindowAxis with_overhang(WindowAxis axis) {
  const Expr end_of_input = axis.pad.before + axis.extent;
  const Expr rounded_up = ceil_div(end_of_input + axis.pad.after - axis.span(), axis.stride);
  const Expr last_window = min(rounded_up, (end_of_input - 1) / axis.stride);
  axis.pad.after = simplify(max(last_window * axis.stride + axis.span() - end_of_input, 0));
  return axis;
}

Tensor pool_at_once(const Tensor& x, const WindowAxes& axes, Reduction reduction, const Expr& identity,
                    std::string name) {
  const Tensor padded = pad_image(x, axes, identity);
  const auto taps = window_taps(axes);
  const auto element = [&](const Indices& at) {
    return reduction(padded(concatenated({at[0], at[1]}, tap_position(axes, at, taps))), taps);
  };
  const Shape shape = concatenated({x.shape()[0], x.shape()[1]}, map(axes, &WindowAxis::window_count));
  return compute(shape, element, std::move(name), axis_names({"n", "c"}, axes));
}

/// Large windows that overlap are pooled an axis at a time: 13 x 13 then takes 26 steps, and not 169.
Tensor pool(const Tensor& x, const PoolOptions& options, Reduction reduction, const Expr& identity,
            const std::string& name) {
  // An axis gets a pass of its own if each cell lies in this many windows along it.
  constexpr int64_t kWorthAPass = 5;
  const WindowAxes axes =
      options.ceil_mode ? map(pool_axes(x, options), with_overhang) : pool_axes(x, options);
  const auto overlaps_much = [](const WindowAxis& axis) {
    return is_true(axis.kernel >= kWorthAPass * axis.stride);
  };
  if (std::ranges::count_if(axes, overlaps_much) < 2) return pool_at_once(x, axes, reduction, identity, name);

  Tensor result = x;
  for (size_t i = 0; i < axes.size(); ++i) {
    WindowAxes alone = window_axes(result, Shape(axes.size(), int_constant(DType::I64, 1)), {});
    alone[i] = axes[i];
    result = pool_at_once(result, alone, reduction, identity, name);
  }
  return result;
}

// How many taps of window `index`, one of `count`, an average divides by.
Expr counted_taps(const WindowAxis& axis, const Expr& index, const Expr& count, bool count_padding) {
  const Expr begin = count_padding ? 0 : axis.pad.before;
  const Expr end = axis.pad.before + axis.extent + (count_padding ? axis.pad.after : 0);
  const Expr start = index * axis.stride;
  Expr taps = axis.kernel;
  if (!can_prove((count - 1) * axis.stride + axis.span() <= end)) {
    taps = min(taps, ceil_div(end - start, axis.dilation));
  }
  if (!can_prove(begin <= 0)) taps = taps - max(ceil_div(begin - start, axis.dilation), 0);
  return taps;
}

// Channels never mix, so filler is pooled like any other.
Tensor plain_channels(const Layout& layout, const Tensor& x) {
  check_min_rank(x, 3, "the input");
  return layout.unpack(x, 'C', layout.padded_shape(x)[1]);
}

Tensor plain_avg_pool(const Tensor& x, const PoolOptions& options, bool count_padding) {
  check_float(x, "the input");
  const WindowAxes axes = pool_axes(x, options);
  const Tensor sums = pool(widen(x), options, sum, 0, "sum_pool");
  const auto element = [&](const Indices& at) {
    Expr cells = 1;
    for (size_t i = 0; i < axes.size(); ++i) {
      cells = cells * counted_taps(axes[i], at[2 + i], sums.shape()[2 + i], count_padding);
    }
    return sums(at) / cast(sums.dtype(), cells);
  };
  return cast(compute(sums.shape(), element, "avg_pool", axis_names({"n", "c"}, axes)), x.dtype());
}

}  // namespace

Tensor max_pool(const Tensor& x, const PoolOptions& options) {
  const Layout layout = image_layout(options.layout);
  const Expr lowest = make_const(x.dtype(), lowest_value(x.dtype()));
  return layout.pack(pool(plain_channels(layout, x), options, kiln::reduce_max, lowest, "max_pool"));
}

Tensor avg_pool(const Tensor& x, const PoolOptions& options, bool count_padding) {
  const Layout layout = image_layout(options.layout);
  return layout.pack(plain_avg_pool(plain_channels(layout, x), options, count_padding));
}

PoolOptions with_overhang_as_padding(const Tensor& x, PoolOptions options) {
  if (!options.ceil_mode) return options;
  options.window.pads =
      map(pool_axes(x, options), [](const WindowAxis& axis) { return with_overhang(axis).pad; });
  options.ceil_mode = false;
  return options;
}

Tensor lp_pool(const Tensor& x, const PoolOptions& options, int64_t p) {
  return lp_norm(x, p, [&](const Tensor& powers) { return pool(powers, options, sum, 0, "lp_pool"); });
}

Tensor max_pool_positions(const Tensor& x, const Tensor& maxima, const PoolOptions& options,
                          bool column_major) {
  const WindowAxes axes = pool_axes(x, options);
  const auto taps = window_taps(axes);
  const auto first_match = [&](const Indices& at) {
    Indices cell = concatenated({at[0], at[1]}, tap_position(axes, at, taps));
    std::vector<Expr> inside;
    for (size_t i = 0; i < axes.size(); ++i) {
      cell[2 + i] = cell[2 + i] - axes[i].pad.before;
      inside.push_back((cell[2 + i] >= 0) & (cell[2 + i] < axes[i].extent));
    }
    const Expr matches = if_then_else(all_of(inside), (x(cell) == maxima(at)) | is_nan(x(cell)), false);
    return reduce_min(select(matches, linearize(cell, x.shape()), element_count(x.shape())), taps);
  };
  const Tensor positions =
      compute(maxima.shape(), first_match, "max_pool_positions", axis_names({"n", "c"}, axes));
  if (!column_major) return positions;

  const auto renumber = [&](const Expr& position) {
    Shape shape = x.shape();
    Indices cell = delinearize(position, shape);
    std::reverse(shape.begin() + 2, shape.end());
    std::reverse(cell.begin() + 2, cell.end());
    return linearize(cell, shape);
  };
  return unary(positions, renumber, "column_major");
}

}  // namespace kiln::ops
