#include "ops/images/sample.h"

#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/images/window.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

// Beyond every image, yet finite, so that an infinite coordinate reads the border.
constexpr double kFarCoordinate = 1 << 30;

// The cell that stands at `position`, or -1 for a zero.
Expr cell_at(const Expr& position, const Expr& extent, const SampleOptions& options) {
  if (options.border == Border::Zeros) return select((position >= 0) & (position < extent), position, -1);
  if (options.border == Border::Edge) return min(max(position, 0), extent - 1);
  const Expr period = options.align_corners ? max(extent * 2 - 2, 1) : extent * 2;
  return min(position % period, period - position % period - (options.align_corners ? 0 : 1));
}

/// Interpolation is separable. For each axis, two tables give the cells near each point and their weights,
/// and all channels share them.
class Sampler {
 public:
  /// `coordinate(point, axis)` counts in cells, for each of `points`.
  Sampler(const Tensor& x, const Shape& points, FunctionRef<Expr(const Indices&, size_t)> coordinate,
          const SampleOptions& options)
      : x_(x), blends_(options.interpolation != Interpolation::Nearest) {
    const int64_t reach = options.interpolation == Interpolation::Cubic ? 2 : 1;
    const Shape shape = concatenated({blends_ ? reach * 2 : 1}, points);
    for (size_t axis = 0; axis + 2 < x.rank(); ++axis) {
      const Expr& extent = x.shape()[2 + axis];
      require((extent > 0) | (element_count(points) == 0), "the image {} is empty", x.shape());
      const auto place = [&](const Indices& at) {
        return min(max(coordinate({at.begin() + 1, at.end()}, axis), -kFarCoordinate), kFarCoordinate);
      };
      const auto cell = [&](const Indices& at) {
        const Expr first = cast(DType::I64, blends_ ? floor(place(at)) : round(place(at))) - (reach - 1);
        return cast(DType::I32, cell_at(first + at[0], extent, options));
      };
      const auto weight = [&](const Indices& at) {
        const Expr fraction = place(at) - floor(place(at));
        const Expr distance = abs(cast(fraction.dtype(), at[0] - (reach - 1)) - fraction);
        return cast(real_type(x.dtype()), filter_weight(distance, {.interpolation = options.interpolation}));
      };
      cells_.push_back(compute(shape, cell, "sample_cells"));
      if (blends_) weights_.push_back(compute(shape, weight, "sample_weights"));
    }
  }

  /// A few taps are written out, which leaves a map, with vectors that run on through all of the points.
  Expr operator()(const Expr& image, const Expr& channel, const Indices& point) const {
    constexpr int64_t kFewTaps = 16;
    const Shape reach = map(cells_, [](const Tensor& cells) { return cells.shape()[0]; });
    const int64_t count = element_count(reach).as_int().value();
    if (count > kFewTaps) {
      const auto taps = map(reach, [](const Expr& extent) { return reduce_axis(extent, "tap"); });
      return sum(term(image, channel, point, taps), taps);
    }
    Expr total;
    for (int64_t i = 0; i < count; ++i) {
      const Expr value = term(image, channel, point, delinearize(int_constant(DType::I64, i), reach));
      total = total.defined() ? total + value : value;
    }
    return total;
  }

 private:
  Expr term(const Expr& image, const Expr& channel, const Indices& point, const Indices& taps) const {
    Indices source = {image, channel};
    std::vector<Expr> inside;
    for (size_t axis = 0; axis < cells_.size(); ++axis) {
      const Expr cell = cells_[axis](concatenated({taps[axis]}, point));
      inside.push_back(cell >= 0);
      source.push_back(cast(DType::I64, min(max(cell, 0), cast(DType::I32, x_.shape()[2 + axis] - 1))));
    }
    Expr value = select(all_of(inside), x_(source), constant(x_.dtype(), 0));
    if (!blends_) return value;
    value = cast(real_type(x_.dtype()), value);
    for (size_t axis = 0; axis < taps.size(); ++axis)
      value = value * weights_[axis](concatenated({taps[axis]}, point));
    return value;
  }

  Tensor x_;
  bool blends_;
  std::vector<Tensor> cells_;
  std::vector<Tensor> weights_;
};

}  // namespace

Tensor grid_sample(const Tensor& x, const Tensor& grid, const SampleOptions& options) {
  check_min_rank(x, 3, "the input");
  check_rank(grid, x.rank(), "the grid");
  check_float(grid, "the grid");
  const size_t axes = x.rank() - 2;
  const Shape points = spliced(spliced(grid.shape(), axes + 1, 1, {}), 0, 1, {x.shape()[0]});
  check_shape(grid, concatenated(points, {axes}), "the grid");

  const DType real = accumulator_type(grid.dtype());
  const auto coordinate = [&](const Indices& point, size_t axis) {
    const Expr from_start = cast(real, grid(concatenated(point, {axes - 1 - axis}))) + 1;
    const Expr extent = cast(real, x.shape()[2 + axis]);
    return options.align_corners ? from_start * 0.5 * (extent - 1) : (from_start * extent - 1) * 0.5;
  };
  const Sampler sample(x, points, coordinate, options);
  const auto element = [&](const Indices& at) { return sample(at[0], at[1], spliced(at, 1, 1, {})); };
  return cast(compute(spliced(points, 1, 0, {x.shape()[1]}), element, "grid_sample"), x.dtype());
}

Tensor affine_grid(const Tensor& theta, const Shape& image, bool align_corners) {
  if (image.size() < 3) fail("the size {} has no spatial axis", describe(image));
  const size_t axes = image.size() - 2;
  check_float(theta, "theta");
  check_shape(theta, {image[0], axes, axes + 1}, "theta");
  check_extents(image, "the size");

  const auto real = [&](const Expr& value) { return cast(accumulator_type(theta.dtype()), value); };
  const auto element = [&](const Indices& at) {
    Expr value = real(theta(at[0], at.back(), axes));
    for (size_t axis = 0; axis < axes; ++axis) {
      const Expr& extent = image[2 + axis];
      const Expr place =
          real(at[1 + axis] * 2 + 1 - extent) / real(align_corners ? max(extent - 1, 1) : extent);
      value = value + real(theta(at[0], at.back(), axes - 1 - axis)) * place;
    }
    return cast(theta.dtype(), value);
  };
  return compute(concatenated(spliced(image, 1, 1, {}), {axes}), element, "affine_grid");
}

// The taps are sampled into channels, and a pointwise convolution does the rest.
Tensor deform_conv(const Tensor& x, const Tensor& weight, const Deformation& deformation,
                   const Window& window, int64_t groups) {
  const auto& [offsets, mask, offset_groups] = deformation;
  check_min_rank(x, 3, "the input");
  check_float(x, "the input");
  check_rank(weight, x.rank(), "the weight");
  check_same_type({x, weight, offsets, mask.defined() ? mask : x});
  const Shape kernel = spliced(weight.shape(), 0, 2, {});
  const WindowAxes axes = window_axes(x, kernel, window);
  const Shape windows = map(axes, &WindowAxis::window_count);
  const Expr& batch = x.shape()[0];
  const Expr& channels = x.shape()[1];
  const Expr taps = element_count(kernel);
  require((Expr(offset_groups) > 0) & (channels % offset_groups == 0),
          "{} channels do not divide into {} groups of offsets", channels, offset_groups);
  require(channels == weight.shape()[1] * groups, "the weight has {} input channels, but the input has {}",
          simplify(weight.shape()[1] * groups), channels);
  check_shape(offsets, concatenated({batch, taps * offset_groups * axes.size()}, windows), "the offsets");
  if (mask.defined()) check_shape(mask, concatenated({batch, taps * offset_groups}, windows), "the mask");

  // A point is [image, group, tap, window...].
  const DType real = accumulator_type(x.dtype());
  const auto coordinate = [&](const Indices& point, size_t axis) {
    const Indices cell = tap_position(axes, point, delinearize(point[2], kernel));
    const Expr offset = offsets(spliced(point, 1, 2, {(point[1] * taps + point[2]) * axes.size() + axis}));
    return cast(real, cell[axis] - axes[axis].pad.before) + cast(real, offset);
  };
  const Sampler sample(x, concatenated({batch, offset_groups, taps}, windows), coordinate, {});
  const auto element = [&](const Indices& at) {
    const Expr group = offset_groups == 1 ? 0 : at[1] / simplify(channels / offset_groups);
    const Expr value = sample(at[0], at[1], spliced(at, 1, 1, {group}));
    return mask.defined() ? value * cast(real, mask(spliced(at, 1, 2, {group * taps + at[2]}))) : value;
  };
  const Tensor columns = compute(concatenated({batch, channels, taps}, windows), element, "deformed_taps");
  const Shape pointwise = concatenated({weight.shape()[0], weight.shape()[1] * taps}, Shape(axes.size(), 1));
  const Tensor result = conv(reshape(columns, concatenated({batch, channels * taps}, windows)),
                             reshape(widen(weight), pointwise), {}, groups);
  return cast(result, x.dtype());
}

}  // namespace kiln::ops
