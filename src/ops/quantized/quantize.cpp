#include "ops/quantized/quantize.h"

#include "ops/check.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/narrow.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

Expr to_level(const Expr& steps, const Expr& zero_point, bool saturates = true) {
  const DType real = accumulator_type(steps.dtype());
  const DType levels = zero_point.dtype();
  // The zero point is added after rounding: an odd one would otherwise send halves the other way.
  if (is_integer(levels)) return cast(levels, round(cast(real, steps)) + cast(real, zero_point));
  const Expr level = cast(real, steps) + cast(real, zero_point);
  return saturates ? cast_saturating(levels, level) : cast(levels, level);
}

void check_levels(const Tensor& x, std::string_view what) {
  if (is_integer(x.dtype()) || (is_float(x.dtype()) && size_of(x.dtype()) == 1)) return;
  fail("{} must have an integer type, or be a float of at most 8 bits, but is {}", what,
       to_string(x.dtype()));
}

void check_quantized(const Tensor& x, std::string_view what) {
  if (!is_integer(x.dtype())) fail("{} must have an integer type, but is {}", what, to_string(x.dtype()));
}

/// How far a tensor reaches below zero, and above it, from one pass over its bits. Positive floats are
/// ordered as signed integers are, and negative ones as unsigned integers, with NaN beyond the ends.
std::pair<Tensor, Tensor> extremes_from_zero(const Tensor& x) {
  const DType real = accumulator_type(x.dtype());
  const DType signed_bits = real == DType::F64 ? DType::I64 : DType::I32;
  const DType unsigned_bits = real == DType::F64 ? DType::U64 : DType::U32;
  const std::vector<Expr> zeros = {bitcast(unsigned_bits, constant(real, -0.0)),
                                   int_constant(signed_bits, 0)};
  const Combiner greatest = [](const std::vector<Expr>& a, const std::vector<Expr>& b) {
    return std::vector{max(a[0], b[0]), max(a[1], b[1])};
  };
  const Tensor whole = x.rank() == 0 ? reshape(x, {1}) : x;
  const Indices all = map(whole.shape(), [](const Expr& extent) { return reduce_axis(extent); });
  const Expr element = cast(real, whole(all));
  const auto both = [&](const Indices&) {
    return kiln::reduce({bitcast(unsigned_bits, element), bitcast(signed_bits, element)}, all, zeros,
                        greatest);
  };
  const std::vector<Tensor> bits = compute_tuple({}, both, "range");
  const auto magnitude = [&](const Expr& extreme) { return cast(x.dtype(), abs(bitcast(real, extreme))); };
  return {unary(bits[0], magnitude, "depth"), unary(bits[1], magnitude, "height")};
}

}  // namespace

Tensor align_parameter(const Tensor& parameter, const Tensor& x, int64_t axis, int64_t block,
                       std::string_view what) {
  if (block < 0) fail("the block size must not be negative, but is {}", block);
  if (is_int(element_count(parameter.shape()), 1)) return reshape(parameter, {});
  // A length that is open may turn out to be 1.
  const bool has_axis = -static_cast<int64_t>(x.rank()) <= axis && std::cmp_less(axis, x.rank());
  if (!has_axis && parameter.rank() == 1 && !is_const(parameter.shape()[0])) return reshape(parameter, {});
  const size_t along = resolve_axis(axis, x.rank());
  const Expr& extent = x.shape()[along];
  if (block == 0) {
    check_rank(parameter, 1, what);
    const Expr& length = parameter.shape()[0];
    require((length == extent) | (length == 1), "{} must have the shape [{}], but has [{}]", what, extent,
            length);
    return reshape(broadcast_to(parameter, {extent}), spliced(Shape(x.rank(), 1), along, 1, {extent}));
  }
  check_shape(parameter, spliced(x.shape(), along, 1, {simplify(ceil_div(extent, block))}), what);
  const auto element = [&](const Indices& at) {
    return parameter(spliced(at, along, 1, {at[along] / block}));
  };
  return compute(x.shape(), element, "blocks");
}

Tensor recenter(const Tensor& x, const Tensor& zero_point) {
  check_quantized(x, "a quantised operand");
  if (!zero_point.defined()) return cast(x, DType::I32);
  check_broadcasts_to(zero_point, x.shape(), "the zero point");
  const auto shift = [](const Expr& q, const Expr& zero) {
    return cast(DType::I32, q) - cast(DType::I32, zero);
  };
  return binary(x, zero_point, shift, "recenter");
}

Tensor quantize(const Tensor& x, const Quantization& to, DType precision, bool saturates) {
  check_levels(to.zero_point, "the zero point");
  const DType real = is_float(precision) && size_of(precision) > 1 ? precision : real_type(precision);
  const auto level = [&](const std::vector<Expr>& v) {
    return to_level(cast(real, v[0]) / cast(real, v[1]), v[2], saturates);
  };
  return elementwise({x, to.scale, to.zero_point}, level, "quantize");
}

Tensor dequantize(const Tensor& x, const Quantization& from, DType dtype) {
  check_float(from.scale, "the scale");
  check_levels(x, "a quantised operand");
  const auto value = [&](const std::vector<Expr>& v) {
    return cast(dtype, cast(real_type(dtype), v[0]) * cast(real_type(dtype), v[1]));
  };
  const Tensor steps =
      is_float(x.dtype()) ? subtract(widen(x), widen(from.zero_point)) : recenter(x, from.zero_point);
  return elementwise({steps, from.scale}, value, "dequantize");
}

Tensor requantize(const Tensor& sums, const Tensor& first_scale, const Tensor& second_scale,
                  const Quantization& to) {
  check_float(to.scale, "the scale");
  check_quantized(to.zero_point, "the zero point");
  const Tensor factor = divide(multiply(widen(first_scale), widen(second_scale)), widen(to.scale));
  check_broadcasts_to(factor, sums.shape(), "the scale");
  check_broadcasts_to(to.zero_point, sums.shape(), "the zero point");
  const auto level = [&](const std::vector<Expr>& v) {
    return to_level(cast(factor.dtype(), v[0]) * v[1], v[2]);
  };
  return elementwise({sums, factor, to.zero_point}, level, "requantize");
}

Quantization fit_quantization(const Tensor& x) {
  check_float(x, "the input");
  const auto [depth, height] = extremes_from_zero(x);
  const auto step = [](const Expr& above, const Expr& below) {
    const Expr range = above + below;
    return select(range == 0, 1, range / 255);
  };
  const Tensor scale = binary(height, depth, step, "scale");
  return {scale, quantize(depth, {scale, full({}, constant(DType::U8, 0))}, x.dtype())};
}

}  // namespace kiln::ops
