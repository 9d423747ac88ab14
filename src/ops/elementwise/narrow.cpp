#include "ops/elementwise/narrow.h"

#include "ir/expr.h"
#include "support/float_format.h"

namespace kiln::ops {

Expr cast_saturating(DType dtype, const Expr& value) {
  const double largest = float_format(dtype).largest();
  return cast(dtype, min(max(cast(DType::F32, value), -largest), largest));
}

Expr cast_to_power_of_two(const Expr& value, PowerRounding rounding, bool saturates) {
  // Of float32, whose exponent field is the result. The least power is a subnormal number there.
  constexpr int kFractionBits = 23;
  constexpr int32_t kUnit = 1 << kFractionBits;
  constexpr int32_t kLeast = kUnit / 2;
  const FloatFormat format = float_format(DType::F8E8M0);
  const int32_t largest = format.largest_code() * kUnit;

  const Expr real = cast(DType::F32, value);
  const Expr bits = bitcast(DType::I32, abs(real));
  Expr code = min(max(bits, kLeast), largest);
  if (rounding == PowerRounding::Up) code = select(code == kLeast, 0, code + (kUnit - 1));
  if (rounding == PowerRounding::Nearest) code = select(code < kLeast * 3 / 2, 0, code + kUnit / 2);
  const Expr is_lost = saturates ? is_nan(real) : (bits < kLeast) | (bits > largest);
  return bitcast(DType::F8E8M0, cast(DType::U8, select(is_lost, format.nan_code(), code >> kFractionBits)));
}

}  // namespace kiln::ops
