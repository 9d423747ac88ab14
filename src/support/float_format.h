#pragma once

#include <cstdint>

#include "kiln/dtype.h"

namespace kiln {

/// How a float of 16 bits or fewer is encoded. A *code* is its bits less the sign.
struct FloatFormat {
  /// What the code after that of the largest number stands for, which is also what an overflow gives.
  enum class Beyond : uint8_t {
    /// Any higher code is NaN.
    Infinity,
    NaN,
    /// The same, where that code is the sign bit alone. So there is no negative zero.
    NaNForNegativeZero,
    /// There is no such code. An overflow gives the largest number, and NaN gives zero.
    Nothing,
  };

  int exponent_bits;
  int fraction_bits;
  int bias;
  Beyond beyond;

  /// A format without a fraction has only positive powers of two: no sign, no zero and no subnormals.
  bool is_power_of_two() const { return fraction_bits == 0; }
  int code_bits() const { return exponent_bits + fraction_bits; }
  int least_exponent() const { return is_power_of_two() ? -bias : 1 - bias; }
  int32_t largest_code() const;
  int32_t overflow_code() const { return largest_code() + (beyond == Beyond::Nothing ? 0 : 1); }
  int32_t nan_code() const;
  double largest() const { return decode(largest_code()); }

  /// Rounds to the nearest, with halves to even.
  int32_t encode(double value) const;
  double decode(int32_t bits) const;
};

FloatFormat float_format(DType dtype);

}  // namespace kiln
