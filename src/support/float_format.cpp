#include "support/float_format.h"

#include <cmath>
#include <limits>

#include "support/error.h"

namespace kiln {

FloatFormat float_format(DType dtype) {
  using enum FloatFormat::Beyond;
  switch (dtype) {
    case DType::F16: return {5, 10, 15, Infinity};
    case DType::BF16: return {8, 7, 127, Infinity};
    case DType::F8E4M3: return {4, 3, 7, NaN};
    case DType::F8E4M3UZ: return {4, 3, 8, NaNForNegativeZero};
    case DType::F8E5M2: return {5, 2, 15, Infinity};
    case DType::F8E5M2UZ: return {5, 2, 16, NaNForNegativeZero};
    case DType::F8E8M0: return {8, 0, 127, NaN};
    case DType::F6E2M3: return {2, 3, 1, Nothing};
    case DType::F6E3M2: return {3, 2, 3, Nothing};
    case DType::F4E2M1: return {2, 1, 1, Nothing};
    default: KILN_UNREACHABLE();
  }
}

int32_t FloatFormat::largest_code() const {
  const int32_t all_ones = (1 << code_bits()) - 1;
  if (beyond == Beyond::Infinity) return all_ones - (1 << fraction_bits);
  return beyond == Beyond::NaN ? all_ones - 1 : all_ones;
}

int32_t FloatFormat::nan_code() const {
  if (beyond == Beyond::Infinity) return overflow_code() + (1 << (fraction_bits - 1));
  return beyond == Beyond::Nothing ? 0 : overflow_code();
}

int32_t FloatFormat::encode(double value) const {
  if (is_power_of_two() && !(value > 0)) return nan_code();
  int32_t code = std::isnan(value) ? nan_code() : overflow_code();
  if (std::isfinite(value)) {
    const int exponent = value == 0 ? least_exponent() : std::max(std::ilogb(value), least_exponent());
    const auto digits =
        static_cast<int32_t>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
    // The leading digit of a normal number carries into the exponent field.
    code = std::clamp(((exponent + bias - 1) << fraction_bits) + digits, 0, overflow_code());
  }
  const bool has_sign = std::signbit(value) && (code != 0 || beyond != Beyond::NaNForNegativeZero);
  return has_sign ? code | (1 << code_bits()) : code;
}

double FloatFormat::decode(int32_t bits) const {
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  const int32_t sign_bit = 1 << code_bits();
  if (beyond == Beyond::NaNForNegativeZero && bits == sign_bit) return kNaN;
  const int32_t code = bits % sign_bit;
  const int exponent = std::max((code >> fraction_bits) - bias, least_exponent());
  const int32_t digits = code - ((exponent + bias - 1) << fraction_bits);
  double magnitude = std::ldexp(digits, exponent - fraction_bits);
  if (code > largest_code()) {
    const bool is_infinite = beyond == Beyond::Infinity && code == overflow_code();
    magnitude = is_infinite ? std::numeric_limits<double>::infinity() : kNaN;
  }
  return (bits & sign_bit) != 0 ? -magnitude : magnitude;
}

}  // namespace kiln
