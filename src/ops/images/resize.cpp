#include "ops/images/resize.h"

#include <algorithm>

#include "arith/typical.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/views/view.h"

namespace kiln::ops {
namespace {

// Resizing is separable. All that depends on the position along one axis goes into small tables, which
// are constants when the shapes are.
class AxisResizer {
 public:
  AxisResizer(const Tensor& x, const ResizeAxis& axis, const ResizeOptions& options)
      : x_(x), axis_(axis), options_(options), input_extent_(x.shape()[axis.axis]) {}

  Tensor resize() const {
    require(axis_.extent >= 0, "the size {} is negative", axis_.extent);
    require((input_extent_ > 0) | (axis_.extent == 0), "axis {} is empty, so it cannot grow", axis_.axis);
    const bool is_region = options_.alignment == Alignment::Region;
    if (!is_region && whole_scale() == 1) return x_;
    const Tensor resized = options_.interpolation == Interpolation::Nearest ? nearest() : interpolated();
    return is_region ? extrapolated(resized) : resized;
  }

 private:
  Expr real(const Expr& value) const {
    return cast(x_.dtype() == DType::F64 ? DType::F64 : DType::F32, value);
  }
  Expr scale() const { return real(axis_.numerator) / real(axis_.denominator); }
  Expr clamped(const Expr& cell) const { return min(max(cell, 0), input_extent_ - 1); }
  Shape shape() const { return spliced(x_.shape(), axis_.axis, 1, {axis_.extent}); }
  Expr read(const Indices& at, const Expr& cell) const { return x_(spliced(at, axis_.axis, 1, {cell})); }

  /// The scale, if it is a constant whole number and the result is exactly that many times as long.
  std::optional<int64_t> whole_scale() const {
    const Expr ratio = is_float(axis_.numerator.dtype())
                           ? scale()
                           : real(exact_quotient(axis_.numerator, axis_.denominator).value_or(0));
    const Expr whole = simplify(cast(DType::I64, ratio));
    const bool is_exact =
        can_prove(real(whole) == ratio) && can_prove_equal(axis_.extent, input_extent_ * whole);
    return is_exact && !is_int(whole, 0) ? whole.as_int() : std::nullopt;
  }

  /// Where in the input, counted in cells, the result's cell `index` lies.
  Expr coordinate(const Expr& index) const {
    const auto unscaled = [&](const Expr& value) {
      return value * real(axis_.denominator) / real(axis_.numerator);
    };
    const Expr position = real(index);
    const Expr half_pixel = unscaled(position + 0.5) - 0.5;
    const Expr last_input = real(input_extent_ - 1);
    const Expr last_output = real(max(axis_.extent - 1, 1));
    switch (options_.alignment) {
      case Alignment::HalfPixel: return half_pixel;
      case Alignment::HalfPixelSymmetric:
        return half_pixel + (real(input_extent_) - unscaled(real(axis_.extent))) * 0.5;
      case Alignment::HalfPixelOrFirst: return select(axis_.extent > 1, half_pixel, 0);
      case Alignment::Corners: return position * last_input / last_output;
      case Alignment::Origin: return unscaled(position);
      case Alignment::HalfStepIn: return unscaled(position + 0.5);
      case Alignment::Region: {
        const Expr start = real(axis_.region_start) * last_input;
        const Expr length = (real(axis_.region_end) - real(axis_.region_start)) * last_input;
        return start + select(axis_.extent > 1, position * length / last_output, length * 0.5);
      }
    }
    KILN_UNREACHABLE();
  }

  Expr rounded(const Expr& coordinate) const {
    switch (options_.rounding) {
      case Rounding::HalfDown: return ceil(coordinate - 0.5);
      case Rounding::HalfUp: return floor(coordinate + 0.5);
      case Rounding::Down: return floor(coordinate);
      case Rounding::Up: return ceil(coordinate);
    }
    KILN_UNREACHABLE();
  }

  Tensor nearest() const {
    // The usual upsampling repeats each cell, and needs no table.
    const auto repeats = whole_scale();
    const bool takes_closest =
        options_.rounding == Rounding::HalfDown || options_.rounding == Rounding::HalfUp;
    const bool stays_in_cell =
        (options_.alignment == Alignment::Origin && options_.rounding == Rounding::Down) ||
        (options_.alignment == Alignment::HalfPixel && takes_closest);
    if (repeats && stays_in_cell) {
      return compute(
          shape(), [&](const Indices& at) { return read(at, at[axis_.axis] / *repeats); }, "upsample");
    }
    const auto cell_at = [&](const Indices& at) { return cast(DType::I64, rounded(coordinate(at[0]))); };
    const Tensor cells = compute({axis_.extent}, cell_at, "resize_cells");
    return compute(
        shape(), [&](const Indices& at) { return read(at, clamped(cells(at[axis_.axis]))); }, "resize");
  }

  // How many cells the filter takes on each side of a coordinate.
  Expr filter_reach(const Expr& sharpness) const {
    const int64_t radius = options_.interpolation == Interpolation::Linear ? 1 : 2;
    const Expr reach = simplify(cast(DType::I64, ceil(real(radius) / sharpness)));
    return is_const(reach) ? reach
                           : simplify(max(ceil_div(axis_.denominator * radius, axis_.numerator), radius));
  }

  Tensor interpolated() const {
    const Expr sharpness = options_.antialias ? min(scale(), 1) : real(1);
    const Expr reach = filter_reach(sharpness);

    const auto first_at = [&](const Indices& at) {
      return cast(DType::I64, floor(coordinate(at[0]))) - reach + 1;
    };
    const Tensor first = compute({axis_.extent}, first_at, "resize_cells");
    const auto weight_at = [&](const Indices& at) {
      const Expr cell = first(at[0]) + at[1];
      const Expr weight = filter_weight(abs(real(cell) - coordinate(at[0])) * sharpness, options_);
      return options_.exclude_outside ? select((cell >= 0) & (cell < input_extent_), weight, 0) : weight;
    };
    Tensor weights = compute({axis_.extent, reach * 2}, weight_at, "resize_weights");
    if (options_.antialias || options_.exclude_outside) {
      weights = divide(weights, reduce_sum(weights, {1}, true));
    }

    const Expr tap = reduce_axis(reach * 2, "tap");
    const auto element = [&](const Indices& at) {
      const Expr& index = at[axis_.axis];
      return sum(read(at, clamped(first(index) + tap)) * weights(index, tap), {tap});
    };
    return compute(shape(), element, "resize");
  }

  Tensor extrapolated(const Tensor& resized) const {
    const auto element = [&](const Indices& at) {
      const Expr source = coordinate(at[axis_.axis]);
      const Expr inside = (source >= 0) & (source <= real(input_extent_ - 1));
      return select(inside, resized(at), cast(x_.dtype(), constant(DType::F64, options_.extrapolation)));
    };
    return compute(shape(), element, "extrapolate");
  }

  const Tensor& x_;
  const ResizeAxis& axis_;
  const ResizeOptions& options_;
  const Expr& input_extent_;
};

/// A pass along an outer axis reads whole vectors, and one along the innermost gathers. So the inner axes are
/// resized where the tensor is smallest: after the others have shrunk, and before they grow.
std::vector<ResizeAxis> in_cheapest_order(std::vector<ResizeAxis> axes, const Shape& input) {
  std::ranges::sort(axes, {}, [&](const ResizeAxis& own) {
    const bool grows = typical(own.extent) > typical(input[own.axis]);
    return std::pair(grows, grows ? input.size() - own.axis : own.axis);
  });
  return axes;
}

}  // namespace

Expr filter_weight(const Expr& distance, const ResizeOptions& options) {
  const Expr& d = distance;
  if (options.interpolation == Interpolation::Linear) return max(1 - d, 0);
  const double a = options.cubic_coefficient;
  return select(d <= 1, (d * (a + 2) - (a + 3)) * d * d + 1,
                select(d < 2, (d - 1) * (d - 2) * (d - 2) * a, 0));
}

Tensor resize(const Tensor& x, const std::vector<ResizeAxis>& axes, const ResizeOptions& options) {
  const bool blends = options.interpolation != Interpolation::Nearest;
  if (blends && x.dtype() == DType::Bool) fail("booleans cannot be interpolated");
  // float32 holds the narrow types exactly.
  Tensor result = blends ? cast(x, size_of(x.dtype()) < 4 ? DType::F32 : real_type(x.dtype())) : x;
  for (const ResizeAxis& axis : in_cheapest_order(axes, x.shape())) {
    result = AxisResizer(result, axis, options).resize();
  }
  return cast(blends && !is_float(x.dtype()) ? unary(result, &round, "round") : result, x.dtype());
}

}  // namespace kiln::ops
