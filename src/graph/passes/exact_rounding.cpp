#include "graph/passes/exact_rounding.h"

namespace kiln {
namespace {

constexpr int kFractionBits = 23;
constexpr int kLeadingBit = 1 << kFractionBits;
constexpr int kExponentBias = 127;

/// A normal number is `significand * 2^(exponent - 150)`, with a significand of 24 bits.
struct Parts {
  Expr bits;
  Expr exponent;
  Expr significand;

  explicit Parts(const Expr& x)
      : bits(bitcast(DType::I32, x)),
        exponent((bits >> kFractionBits) & 0xff),
        significand((bits & (kLeadingBit - 1)) | kLeadingBit) {}
};

Expr is_normal(const Expr& exponent) { return (exponent > 0) & (exponent < 0xff); }

}  // namespace

// The device divides the significands, and integers tell how far off it is.
Expr exact_quotient_of(const Expr& a, const Expr& b) {
  const Parts top(a);
  const Parts bottom(b);
  const Expr& divisor = bottom.significand;
  // Doubling a smaller dividend puts the quotient in [1, 2).
  const Expr doublings = cast(DType::I32, top.significand < divisor);
  const Expr dividend = top.significand << doublings;
  const Expr estimate = cast(
      DType::I32, cast(DType::F32, dividend) / cast(DType::F32, divisor) * static_cast<double>(kLeadingBit));
  // Both products wrap round, but their difference is small.
  const Expr remainder = (dividend << kFractionBits) - estimate * divisor;
  const Expr significand = estimate + (remainder + (divisor >> 1)) / divisor;

  const Expr exponent = top.exponent - bottom.exponent - doublings + kExponentBias;
  const Expr sign = (top.bits ^ bottom.bits) >> 31 << 31;
  const Expr exact = bitcast(DType::F32, sign | (((exponent - 1) << kFractionBits) + significand));
  return select(is_normal(top.exponent) & is_normal(bottom.exponent) & is_normal(exponent), exact, a / b);
}

Expr exact_root_of(const Expr& x) {
  const Expr whole = round(sqrt(x));
  return select(whole * whole == x, whole, sqrt(x));
}

}  // namespace kiln
