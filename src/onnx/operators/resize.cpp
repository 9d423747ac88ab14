#include "ops/images/resize.h"

#include <cmath>
#include <limits>

#include "onnx/operators.h"
#include "ops/check.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

using ResizeAxes = std::vector<ops::ResizeAxis>;

// floor(float32(extent * factor)) for a symbolic extent. Sizes have only integer arithmetic, so this
// multiplies by the factor's mantissa, adds half a unit in float32's last place to round, and divides by the
// power of two.
Expr rounded_product(const Expr& extent, float factor) {
  constexpr int kDigits = std::numeric_limits<float>::digits;
  constexpr int kExtentBits = 20;
  ops::require(extent <= (1 << kExtentBits), "the extent {} is too large to scale by {}", extent, factor);
  int exponent = 0;
  const Expr product = extent * static_cast<int64_t>(std::ldexp(std::frexp(factor, &exponent), kDigits));
  Expr half_step = 0;
  for (int bit = 0; bit < kExtentBits; ++bit) {
    half_step = select(product >= (int64_t{1} << (kDigits + bit)), int64_t{1} << bit, half_step);
  }
  return simplify((product + half_step) / (int64_t{1} << std::min(kDigits - exponent, 62)));
}

Expr scaled_extent(const Expr& extent, const Expr& scale) {
  const double factor = cast(DType::F64, ops::fixed(scale, "a scale"))->value().real();
  if (!std::isfinite(factor) || factor <= 0) fail("the scale {} must be positive", factor);
  // The product is rounded to float32, so 0.7 of 10 cells is 7.
  if (is_const(extent)) return cast(DType::I64, cast(DType::F32, extent) * factor);

  // The usual scales, such as 2 and 0.5, are simple fractions, and give a short formula.
  constexpr int64_t kDenominator = 256;
  const double numerator = factor * kDenominator;
  if (numerator != std::floor(numerator)) return rounded_product(extent, static_cast<float>(factor));
  return simplify(extent * constant(DType::I64, numerator) / kDenominator);
}

void check_count(const std::vector<Expr>& values, size_t expected, std::string_view what) {
  if (values.size() != expected) fail("there must be {} {}, not {}", expected, what, values.size());
}

ResizeAxes by_scales(const Tensor& x, const std::vector<size_t>& axes, const std::vector<Expr>& scales) {
  check_count(scales, axes.size(), "scales");
  ResizeAxes resized;
  for (size_t i = 0; i < axes.size(); ++i) {
    resized.push_back({axes[i], scaled_extent(x.shape()[axes[i]], scales[i]), scales[i]});
  }
  return resized;
}

ResizeAxes by_sizes(const Tensor& x, const std::vector<size_t>& axes, const Shape& sizes) {
  check_count(sizes, axes.size(), "sizes");
  ResizeAxes resized;
  for (size_t i = 0; i < axes.size(); ++i) {
    resized.push_back({axes[i], sizes[i], sizes[i], x.shape()[axes[i]]});
  }
  return resized;
}

// Gives every axis the smallest, or the largest, of their scales.
void keep_aspect_ratio(const Tensor& x, ResizeAxes& axes, bool smallest) {
  Expr numerator = axes.front().numerator;
  Expr denominator = axes.front().denominator;
  for (const ops::ResizeAxis& axis : axes) {
    const Expr is_chosen = (axis.numerator * denominator < numerator * axis.denominator) == smallest;
    numerator = simplify(select(is_chosen, axis.numerator, numerator));
    denominator = simplify(select(is_chosen, axis.denominator, denominator));
  }
  for (ops::ResizeAxis& axis : axes) {
    const Expr rounded = (x.shape()[axis.axis] * numerator * 2 + denominator) / (denominator * 2);
    axis = {axis.axis, simplify(rounded), numerator, denominator};
  }
}

ResizeAxes read_axes(Node& node) {
  const Tensor x = node.input(0);
  const auto axes =
      ops::resolve_axes(node.find<Ints>("axes").value_or(ops::axes_from(0, x.rank())), x.rank());
  enum class Policy : uint8_t { Stretch, NotLarger, NotSmaller };
  const auto policy = node.choice<Policy>(
      "keep_aspect_ratio_policy",
      {{"stretch", Policy::Stretch}, {"not_larger", Policy::NotLarger}, {"not_smaller", Policy::NotSmaller}});
  const bool has_scales = node.has_nonempty_input(2);
  if (has_scales == node.has_nonempty_input(3)) fail("there must be either scales or sizes");
  if (has_scales) return by_scales(x, axes, node.values(2));
  ResizeAxes resized = by_sizes(x, axes, node.extents(3));
  if (policy != Policy::Stretch && !resized.empty()) {
    keep_aspect_ratio(x, resized, policy == Policy::NotLarger);
  }
  return resized;
}

ops::Interpolation read_interpolation(Node& node) {
  using enum ops::Interpolation;
  return node.choice<ops::Interpolation>(
      "mode", {{"nearest", Nearest}, {"linear", Linear}, {"bilinear", Linear}, {"cubic", Cubic}});
}

ops::Alignment read_alignment(Node& node) {
  using enum ops::Alignment;
  return node.choice<ops::Alignment>("coordinate_transformation_mode",
                                     {{"half_pixel", HalfPixel},
                                      {"half_pixel_symmetric", HalfPixelSymmetric},
                                      {"pytorch_half_pixel", HalfPixelOrFirst},
                                      {"align_corners", Corners},
                                      {"asymmetric", Origin},
                                      {"tf_half_pixel_for_nn", HalfStepIn},
                                      {"tf_crop_and_resize", Region}});
}

ops::Rounding read_rounding(Node& node) {
  using enum ops::Rounding;
  return node.choice<ops::Rounding>(
      "nearest_mode",
      {{"round_prefer_floor", HalfDown}, {"round_prefer_ceil", HalfUp}, {"floor", Down}, {"ceil", Up}});
}

// Also Resize in opset 10, which rounds up along an axis that shrinks.
Tensor import_upsample(Node& node) {
  Tensor result = node.input(0);
  const auto to_scale = [](double scale) { return constant(DType::F32, scale); };
  const auto scales = node.opset() < 9 ? map(node.required<Reals>("scales"), to_scale) : node.values(1);
  const auto axes = ops::resolve_axes(ops::axes_from(0, result.rank()), result.rank());
  const ops::Interpolation interpolation = read_interpolation(node);
  for (const ops::ResizeAxis& axis : by_scales(result, axes, scales)) {
    const ops::Rounding rounding = is_true(axis.numerator < 1) ? ops::Rounding::Up : ops::Rounding::Down;
    result = ops::resize(result, {axis}, {interpolation, ops::Alignment::Origin, rounding});
  }
  return result;
}

Tensor import_resize(Node& node) {
  if (node.opset() < 11) return import_upsample(node);
  const ops::ResizeOptions options = {.interpolation = read_interpolation(node),
                                      .alignment = read_alignment(node),
                                      .rounding = read_rounding(node),
                                      .cubic_coefficient = node.real("cubic_coeff_a", -0.75),
                                      .antialias = node.flag("antialias"),
                                      .exclude_outside = node.flag("exclude_outside"),
                                      .extrapolation = node.real("extrapolation_value", 0)};
  ResizeAxes axes = read_axes(node);
  node.ignore_input(1);
  if (options.alignment == ops::Alignment::Region && node.has_nonempty_input(1)) {
    const Tensor region = node.input(1);
    ops::check_shape(region, {2 * axes.size()}, "the region");
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i].region_start = region(i);
      axes[i].region_end = region(axes.size() + i);
    }
  }
  return ops::resize(node.input(0), axes, options);
}

}  // namespace

OperatorTable resize_operators() {
  return {
      {"Resize", import_resize},
      {"Upsample", import_upsample},
  };
}

}  // namespace kiln::onnx
