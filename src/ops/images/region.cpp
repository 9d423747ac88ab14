#include "ops/images/region.h"

#include "compute/stage.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

Expr clamped(const Expr& value, const Expr& lowest, const Expr& highest) {
  return min(max(value, lowest), highest);
}

/// A table of [box, bin] for one axis of the image.
Tensor per_bin(const Tensor& boxes, int64_t bins, FunctionRef<Expr(const Expr&, const Expr&)> value,
               std::string name) {
  return compute(
      {boxes.shape()[0], bins}, [&](const Indices& at) { return value(at[0], at[1]); }, std::move(name));
}

/// Reduces `value(at, steps)` by `op` over `counts(at)` steps down and across, and divides by `divisor(at)`.
/// The counts come from the boxes, and a reduction's extents cannot depend on data, so this is a procedure.
Tensor reduce_bins(const Shape& shape, DType dtype, Op op, FunctionRef<Shape(const Indices&)> counts,
                   FunctionRef<Expr(const Indices&, const Indices&)> value,
                   FunctionRef<Expr(const Indices&)> divisor) {
  const Tensor result = placeholder(shape, dtype, "region_pool");
  const auto reduce_bin = [&](const Indices& at) {
    const Buffer partial = make_buffer("partial", dtype, {1}, Scope::Local);
    const Indices steps = {make_var("down"), make_var("across")};
    const Shape extents = counts(at);
    const ReducerPtr reducer = simple_reducer(op, dtype);
    const Stmt step = Reduce{reducer, {partial}, {0}, {value(at, steps)}};
    const Expr is_empty = (extents[0] <= 0) | (extents[1] <= 0);
    return sequence({Alloc{partial}, Store{partial, {0}, reducer->identity.front()},
                     loop_nest({{steps[0], extents[0]}, {steps[1], extents[1]}}, step),
                     Store{result, at, select(is_empty, constant(dtype, 0), partial(0) / divisor(at))}});
  };
  return compute_procedure({result}, shape, reduce_bin).front();
}

Shape checked_result_shape(const Tensor& x, const Tensor& boxes, int64_t columns,
                           const RegionOptions& region) {
  check_rank(x, 4, "the input");
  check_float(x, "the input");
  check_same_type({x, boxes});
  check_rank(boxes, 2, "the boxes");
  check_shape(boxes, {boxes.shape()[0], columns}, "the boxes");
  if (std::ranges::min(region.bins) < 1) {
    fail("the result must have a cell, but is {}", fmt::join(region.bins, " x "));
  }
  require((element_count(spliced(x.shape(), 1, 1, {})) > 0) | (boxes.shape()[0] == 0),
          "there are boxes, but the input {} is empty", x.shape());
  return {boxes.shape()[0], x.shape()[1], region.bins[0], region.bins[1]};
}

/// Where the samples of each bin lie along one axis.
class SampleAxis {
 public:
  struct Tap {
    Expr cell;
    Expr weight;
  };

  /// The boxes start in `column`.
  SampleAxis(const Tensor& boxes, int64_t column, Expr extent, int64_t bins, double scale,
             const AlignOptions& options)
      : extent_(std::move(extent)), real_(boxes.dtype()) {
    const auto side = [&](const Expr& box, int64_t offset) {
      return boxes(box, column + offset) * scale - (options.half_pixel ? 0.5 : 0.0);
    };
    const auto bin_size = [&](const Expr& box) {
      const Expr size = side(box, 2) - side(box, 0);
      return (options.half_pixel ? size : max(size, 1)) / real(bins);
    };
    const auto samples = [&](const Expr& box) {
      return options.samples > 0 ? real(options.samples) : ceil(bin_size(box));
    };
    samples_ = per_bin(boxes, bins, [&](const Expr& box, const Expr&) { return samples(box); }, "samples");
    step_ = per_bin(
        boxes, bins, [&](const Expr& box, const Expr&) { return bin_size(box) / samples(box); }, "step");
    start_ = per_bin(
        boxes, bins,
        [&](const Expr& box, const Expr& bin) { return side(box, 0) + real(bin) * bin_size(box); }, "start");
    if (options.samples > 0) fixed_count_ = options.samples;
  }

  /// All the samples of a bin, which its mean divides by.
  Expr samples(const Expr& box, const Expr& bin) const { return samples_(box, bin); }

  /// Those that are visited. More than this many reach beyond the image, where samples are zero, so a huge
  /// box costs no more than the image.
  Expr count(const Expr& box, const Expr& bin) const {
    if (fixed_count_.defined()) return fixed_count_;
    return clamped(cast(DType::I64, samples_(box, bin)), 0, extent_ * 2 + 8);
  }

  std::array<Tap, 2> taps(const Expr& box, const Expr& bin, const Expr& sample) const {
    const Expr place = start_(box, bin) + (first(box, bin) + real(sample) + 0.5) * step_(box, bin);
    const Expr is_inside = (place >= -1) & (place <= real(extent_));
    const Expr inner = clamped(place, 0, real(extent_ - 1));
    const Expr low = clamped(cast(DType::I64, inner), 0, extent_ - 1);
    const Expr fraction = inner - real(low);
    return {Tap{low, select(is_inside, 1 - fraction, 0)},
            Tap{min(low + 1, extent_ - 1), select(is_inside, fraction, 0)}};
  }

 private:
  Expr real(const Expr& value) const { return cast(real_, value); }

  /// The first sample that is visited. Those before it lie outside the image.
  Expr first(const Expr& box, const Expr& bin) const {
    if (fixed_count_.defined()) return real(0);
    const Expr before_image = floor((-1 - start_(box, bin)) / step_(box, bin)) - 1;
    return clamped(before_image, 0, samples_(box, bin) - real(count(box, bin)));
  }

  Expr extent_;
  DType real_;
  Expr fixed_count_;
  Tensor samples_;
  Tensor step_;
  Tensor start_;
};

}  // namespace

Tensor roi_align(const Tensor& x, const Tensor& boxes, const Tensor& images, const RegionOptions& region,
                 const AlignOptions& options) {
  const Shape shape = checked_result_shape(x, boxes, 4, region);
  check_integer(images, "the batch indices");
  check_shape(images, {boxes.shape()[0]}, "the batch indices");
  if (options.samples < 0) fail("the sampling ratio {} is negative", options.samples);
  const Tensor corners = widen(boxes);
  const SampleAxis down(corners, 1, x.shape()[2], region.bins[0], region.scale, options);
  const SampleAxis across(corners, 0, x.shape()[3], region.bins[1], region.scale, options);

  const Op op = options.takes_max ? Op::Max : Op::Add;
  const auto sample = [&](const Indices& at, const Indices& steps) {
    const Expr image = clamped(cast(DType::I64, images(at[0])), 0, x.shape()[0] - 1);
    Expr value;
    for (const auto& row : down.taps(at[0], at[2], steps[0])) {
      for (const auto& column : across.taps(at[0], at[3], steps[1])) {
        const Expr term =
            row.weight * column.weight * cast(corners.dtype(), x(image, at[1], row.cell, column.cell));
        value = value.defined() ? make(op, {value, term}) : term;
      }
    }
    return value;
  };
  const auto counts = [&](const Indices& at) {
    return Shape{down.count(at[0], at[2]), across.count(at[0], at[3])};
  };
  const auto divisor = [&](const Indices& at) {
    return options.takes_max ? 1 : max(down.samples(at[0], at[2]) * across.samples(at[0], at[3]), 1);
  };
  return cast(reduce_bins(shape, corners.dtype(), op, counts, sample, divisor), x.dtype());
}

Tensor max_roi_pool(const Tensor& x, const Tensor& boxes, const RegionOptions& region) {
  const Shape shape = checked_result_shape(x, boxes, 5, region);
  const Tensor corners = widen(boxes);
  // Halves round away from zero.
  const auto side = [&](const Expr& box, size_t column) {
    const Expr place = corners(box, column) * region.scale;
    return select(place < 0, ceil(place - 0.5), floor(place + 0.5));
  };
  const auto bounds = [&](size_t axis, bool is_end) {
    const auto bound = [&](const Expr& box, const Expr& bin) {
      const Expr start = side(box, 2 - axis);
      const Expr bin_size =
          max(side(box, 4 - axis) - start + 1, 1) / cast(corners.dtype(), region.bins[axis]);
      const Expr offset = cast(corners.dtype(), is_end ? bin + 1 : bin) * bin_size;
      return clamped(cast(DType::I64, start + (is_end ? ceil(offset) : floor(offset))), 0,
                     x.shape()[2 + axis]);
    };
    return per_bin(boxes, region.bins[axis], bound, is_end ? "bin_end" : "bin_start");
  };
  const Tensor top = bounds(0, false);
  const Tensor left = bounds(1, false);
  const Tensor bottom = bounds(0, true);
  const Tensor right = bounds(1, true);
  const auto counts = [&](const Indices& at) {
    return Shape{bottom(at[0], at[2]) - top(at[0], at[2]), right(at[0], at[3]) - left(at[0], at[3])};
  };
  const auto cell = [&](const Indices& at, const Indices& steps) {
    const Expr image = clamped(cast(DType::I64, corners(at[0], 0)), 0, x.shape()[0] - 1);
    return cast(corners.dtype(),
                x(image, at[1], top(at[0], at[2]) + steps[0], left(at[0], at[3]) + steps[1]));
  };
  return cast(
      reduce_bins(shape, corners.dtype(), Op::Max, counts, cell, [](const Indices&) { return Expr(1); }),
      x.dtype());
}

}  // namespace kiln::ops
