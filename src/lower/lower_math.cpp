// lower-math turns seven float32 functions into arithmetic that vectorizes. Float16 goes through float32.
// Float64, and a sine or a cosine beyond 2^20, are left to the C library. It also gives quantising,
// `uint8(round(x) + zero)`, a shorter form with the same result.
//
// The relative errors, against double precision at a million inputs of every exponent and sign, and for the
// worst of AVX-512, x86-64-v3 and x86-64, are below. The LowerMath tests measure them, and hold the bounds.
//
//              exp      log      tanh     erf      sigmoid  sin, cos
//   bound      3e-7     3e-7     5e-7     5e-7     4e-7     3e-7
//   measured   1.8e-7   2.2e-7   3.3e-7   3.2e-7   2.1e-7   1.4e-7
//
// A subnormal result has the absolute error of the smallest normal one. Zeros, infinities and NaN give what
// the C library gives. Coefficients that are not written as a series are minimax fits for relative error.
#include <array>
#include <limits>
#include <numbers>

#include "ir/traverse.h"
#include "lower/passes.h"
#include "support/dtype.h"
#include "support/error.h"

namespace kiln {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kExponentBias = 127;
// ln 2 in two parts. The first has so few digits that its product with an exponent is exact.
constexpr double kLn2High = 0.693359375;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;
/// Adding this to a small float rounds it, and leaves the integer in the low bits of the sum.
constexpr double kShifter = 0x1.8p23;

/// Coefficients are from the constant upwards.
Expr polynomial(const Expr& x, std::initializer_list<double> coefficients) {
  auto coefficient = std::rbegin(coefficients);
  Expr value = *coefficient;
  while (++coefficient != std::rend(coefficients)) value = fma(value, x, *coefficient);
  return value;
}

Expr clamp(const Expr& x, double low, double high) { return min(max(x, low), high); }

/// e^x as 2^(n - 1) * 2e^r, where x = n ln 2 + r. Halving the power lets n reach 128.
struct Exponential {
  Expr twice_exp_r;
  /// An int32 with n - 1 + `bias` in its low bits.
  Expr biased_power;

  Exponential(const Expr& x, int bias) {
    const double shifter = kShifter + bias - 1;
    const Expr shifted = fma(x, std::numbers::log2e, shifter);
    const Expr n = shifted - shifter;
    const Expr r = fma(n, -kLn2Low, fma(n, -kLn2High, x));
    twice_exp_r = polynomial(r, {2.0, 1.999999414, 0.999982966, 0.333352752, 0.0837961982, 0.01658056738});
    biased_power = bitcast(DType::I32, shifted);
  }
};

/// The float whose exponent field is the low bits of an int32. A field of 0 makes it zero.
Expr with_exponent(const Expr& field) { return bitcast(DType::F32, field << 23); }

/// A subnormal result needs the power in two factors. At the lower bound the first is zero, so the huge
/// negative numbers of a mask give zero without an underflow, which many CPUs are slow at.
Expr exp_f32(const Expr& x) {
  const Exponential e(clamp(x, -174.7, 88.8), 2 * kExponentBias);
  const Expr half = e.biased_power >> 1;
  return e.twice_exp_r * with_exponent(half) * with_exponent(e.biased_power - half);
}

/// 1 / (1 + e^-x), with every term times 2^-32, so that e^-x overflows only once the result is zero.
Expr sigmoid_f32(const Expr& x) {
  constexpr double kOne = 0x1p-32;
  const Exponential e(clamp(-x, -32.0, 111.0), kExponentBias - 32);
  return kOne / fma(e.twice_exp_r, with_exponent(e.biased_power), kOne);
}

/// e ln 2 + 2 atanh((m - 1) / (m + 1)), where x = m * 2^e and m is within a factor of sqrt 2 of one.
Expr log_f32(const Expr& x) {
  constexpr int kSqrtHalfBits = 0x3f3504f3;
  const Expr is_subnormal = x < static_cast<double>(std::numeric_limits<float>::min());
  const Expr bits = bitcast(DType::I32, select(is_subnormal, x * 0x1p23, x));
  const Expr exponent = (bits - kSqrtHalfBits) >> 23;
  const Expr m = bitcast(DType::F32, bits - (exponent << 23));
  const Expr e = cast(DType::F32, exponent) - select(is_subnormal, 23.0, 0.0);
  const Expr s = (m - 1.0) / (m + 1.0);
  const Expr result =
      fma(e, kLn2High, fma(s, polynomial(s * s, {2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9}), e * kLn2Low));
  const Expr special =
      select(x == 0.0, -kInfinity, select(x < 0.0, std::numeric_limits<double>::quiet_NaN(), x));
  return select((x > 0.0) & (x < kInfinity), result, special);
}

/// x P(x^2) / Q(x^2). Past `limit` the ratio stays as it is, so the result runs into the clamp and is
/// exactly 1.
Expr saturating_ratio(const Expr& x, double limit, std::initializer_list<double> p,
                      std::initializer_list<double> q) {
  const Expr square = min(x * x, limit * limit);
  return clamp(x * (polynomial(square, p) / polynomial(square, q)), -1.0, 1.0);
}

/// x = n pi / 2 + r, where r is found in float64, and n's last two bits choose among the sine and the cosine
/// of r and their signs. Beyond 2^20, where float32 no longer finds n, the C library answers.
Expr wave_f32(Op op, const Expr& x) {
  // The first part has 28 bits, so its product with n is exact.
  constexpr double kHalfPiHigh = 0x1.921fb54p0;
  constexpr double kHalfPiLow = 0x1.10b4611a62633p-30;
  const Expr shifted = fma(x, 2 / std::numbers::pi, kShifter);
  const Expr n = cast(DType::F64, shifted - kShifter);
  const Expr r = cast(DType::F32, fma(n, -kHalfPiLow, fma(n, -kHalfPiHigh, cast(DType::F64, x))));
  const Expr square = r * r;
  const Expr sine = r * polynomial(square, {1.0, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880});
  const Expr cosine = polynomial(square, {1.0, -1.0 / 2, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800});
  const Expr quadrant = bitcast(DType::I32, shifted) + (op == Op::Cos ? 1 : 0);
  const Expr value = select((quadrant & 1) == 0, sine, cosine);
  return if_then_else(abs(x) < 0x1p20, select((quadrant & 2) == 0, value, -value), make(op, {x}));
}

Expr approximate(Op op, const Expr& x) {
  switch (op) {
    case Op::Exp: return exp_f32(x);
    case Op::Log: return log_f32(x);
    case Op::Sin:
    case Op::Cos: return wave_f32(op, x);
    case Op::Sigmoid: return sigmoid_f32(x);
    case Op::Tanh:
      return saturating_ratio(x, 9.0, {1.0, 0.133810267, 0.0034955896, 2.06091063e-05, 1.33546916e-08},
                              {1.0, 0.467143416, 0.0258769877, 0.000328563736, 7.77657135e-07});
    case Op::Erf:
      return saturating_ratio(
          x, 3.9, {1.12837911, 0.189667523, 0.0526681766, 0.00373837678, 0.000285062997, 2.06646928e-06},
          {1.0, 0.501421273, 0.113819249, 0.0149143385, 0.00115738378, 3.82700237e-05});
    default: KILN_UNREACHABLE();
  }
}

const Expr& in_any_lane(const Expr& expr) { return expr->op == Op::Broadcast ? expr->operands[0] : expr; }

/// `cast(round(x) + zero)` to a type of up to 16 bits, with an integer `zero`, which is how a value is
/// quantised.
struct Quantizing {
  DType dtype;
  Expr x;
  Expr zero;

  static std::optional<Quantizing> match(const Expr& node) {
    const DType dtype = node.dtype();
    if (node->op != Op::Cast || node->operands[0].dtype() != DType::F32 || !is_integer(dtype) ||
        size_of(dtype) > 2 || is_emulated(dtype)) {
      return std::nullopt;
    }
    const Expr& level = node->operands[0];
    const Expr& rounded = level->op == Op::Add ? level->operands[0] : level;
    const Expr zero = level->op == Op::Add ? in_any_lane(level->operands[1]) : constant(DType::F32, 0);
    const bool is_whole = is_const(zero) ? equal(cast(DType::F32, cast(dtype, zero)), zero)
                                         : zero->op == Op::Cast && zero->operands[0].dtype() == dtype;
    return rounded->op == Op::Round && is_whole ? std::optional(Quantizing{dtype, rounded->operands[0], zero})
                                                : std::nullopt;
  }

  /// The level less the zero point, plus the shifter.
  Expr shifted_steps() const {
    const Expr least = static_cast<double>(lowest_value(dtype).bits) - zero;
    const Expr greatest = static_cast<double>(highest_value(dtype).bits) - zero;
    // A cast makes 0 of NaN. Without a sign that is the least level, where the first comparison sends it.
    const Expr number = is_signed(dtype) ? select(is_nan(x), -zero, x) : x;
    const Expr raised = select(number > least, number, least);
    return select(raised < greatest, raised, greatest) + kShifter;
  }

  Expr level() const {
    return cast(dtype, bitcast(DType::I32, shifted_steps()) + bitcast(DType::I32, zero + kShifter));
  }
};

/// `float32(int32(level) - zero)`, of a level that has just been made, need not pass through integers.
Expr dequantized(const Expr& node, ExprRewrite lowered) {
  if (node->op != Op::Cast || node.dtype() != DType::F32 || node->operands[0].dtype() != DType::I32)
    return {};
  const Expr& steps = node->operands[0];
  const Expr& wide = steps->op == Op::Sub ? steps->operands[0] : steps;
  auto made = wide->op == Op::Cast ? Quantizing::match(wide->operands[0]) : std::nullopt;
  const Expr zero = steps->op == Op::Sub ? in_any_lane(steps->operands[1]) : int_constant(DType::I32, 0);
  if (!made || !is_const(zero) || !equal(cast(DType::F32, zero), made->zero)) return {};
  made->x = lowered(made->x);
  return made->shifted_steps() - kShifter;
}

}  // namespace

Function lower_math(const Function& function) {
  // Equal calls must share one expansion, or comparing them later would take exponential time.
  ExprMap<Expr> expansions;
  const auto expand = [&](const Expr& given, ExprRewrite recurse) {
    if (const Expr steps = dequantized(given, recurse); steps.defined())
      return expansions.try_emplace(given, steps).first->second;
    Expr node = map_operands(given, recurse);
    const auto quantizing = Quantizing::match(node);
    if (!quantizing && (!has(node->op, OpFlag::Approximated) || node.dtype() == DType::F64)) return node;
    Expr& expansion = expansions[node];
    if (!expansion.defined()) {
      expansion = quantizing ? quantizing->level()
                             : cast(node.dtype(), approximate(node->op, cast(DType::F32, node->operands[0])));
    }
    return expansion;
  };
  return function.with_body(
      map_exprs(function.body, [&](const Expr& expr) { return rewrite_top_down(expr, expand); }));
}

}  // namespace kiln
