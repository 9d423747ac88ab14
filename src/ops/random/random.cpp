// The generator is SplitMix64: number n of a stream is a mix of key + n * gamma.
#include "ops/random/random.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reductions/scan.h"
#include "support/float_format.h"

namespace kiln::ops {
namespace {

Expr word(uint64_t bits) { return make_const(DType::U64, {static_cast<int64_t>(bits)}); }

Expr random_bits(const Expr& key, const Expr& number) {
  Expr bits = key + (cast(DType::U64, number) + 1) * word(0x9e3779b97f4a7c15);
  bits = (bits ^ (bits >> 30)) * word(0xbf58476d1ce4e5b9);
  bits = (bits ^ (bits >> 27)) * word(0x94d049bb133111eb);
  return bits ^ (bits >> 31);
}

int digits_of(DType dtype) {
  if (dtype == DType::F64) return std::numeric_limits<double>::digits;
  return dtype == DType::F32 ? std::numeric_limits<float>::digits : float_format(dtype).fraction_bits + 1;
}

/// Every step is exact, so no result rounds up to 1.
Expr random_fraction(DType dtype, const Tensor& key, const Expr& number) {
  const int digits = digits_of(dtype);
  const Expr whole =
      cast(digits < 32 ? DType::I32 : DType::I64, random_bits(key(Indices()), number) >> (64 - digits));
  return cast(dtype, cast(accumulator_type(dtype), whole) * std::exp2(-digits));
}

}  // namespace

Tensor random_key(const std::vector<Expr>& words) {
  Tensor key = compute({}, [](const Indices&) { return word(0); }, "key");
  for (const Expr& next : words) {
    key = compute({}, [&](const Indices& at) { return random_bits(key(at), next); }, "key");
  }
  return key;
}

Tensor random_uniform(const Shape& shape, DType dtype, const Tensor& key) {
  check_extents(shape, "the shape");
  return compute(
      shape, [&](const Indices& at) { return random_fraction(dtype, key, linearize(at, shape)); }, "uniform");
}

// The method of Box and Muller.
Tensor random_normal(const Shape& shape, DType dtype, const Tensor& key) {
  check_extents(shape, "the shape");
  const auto element = [&](const Indices& at) {
    const Expr first = linearize(at, shape) * 2;
    const Expr radius = sqrt(log(1 - random_fraction(dtype, key, first)) * -2);
    return radius * cos(random_fraction(dtype, key, first + 1) * (2 * std::numbers::pi));
  };
  return compute(shape, element, "normal");
}

Tensor random_classes(const Tensor& logits, const Expr& count, const Tensor& key) {
  check_rank(logits, 2, "the input");
  check_float(logits, "the input");
  const Expr& classes = logits.shape()[1];
  require(classes > 0, "there are no classes to draw from");
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto if_finite = [](const Expr& logit) { return select(logit < kInfinity, logit, -kInfinity); };
  const Tensor wide = unary(widen(logits), if_finite, "finite");
  const auto odds = [](const Expr& logit, const Expr& greatest) { return exp(logit - greatest); };
  const Tensor totals = scan(binary(wide, reduce_max(wide, {1}, true), odds, "odds"), 1, Op::Add);

  const Tensor fractions = random_uniform({logits.shape()[0], count}, wide.dtype(), key);
  const Expr candidate = reduce_axis(classes, "k");
  const auto passed = [&](const Indices& at) {
    // This is above 0 and at most the whole, so the first total that reaches it belongs to a possible class.
    const Expr mark = (1 - fractions(at)) * totals(at[0], classes - 1);
    return sum(cast(DType::I64, totals(at[0], candidate) < mark), {candidate});
  };
  return compute(fractions.shape(), passed, "classes");
}

}  // namespace kiln::ops
