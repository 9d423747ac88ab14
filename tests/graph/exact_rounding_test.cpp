// The corrections for a loose division and square root, on a stand-in for a device that has them.
#include "graph/passes/exact_rounding.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "ir/traverse.h"

namespace kiln::test {
namespace {

/// The value of `formula` at (a, b), where each float division and square root is `ulps` off.
float evaluate_loosely(FunctionRef<Expr(const Expr&, const Expr&)> formula, float a, float b, int ulps) {
  const std::vector<Expr> operands = {make_var("a", {DType::F32}), make_var("b", {DType::F32})};
  const Expr loose = rewrite(formula(operands[0], operands[1]), [&](const Expr& node) {
    const bool is_loose = is_float(node.dtype()) && (node->op == Op::Div || node->op == Op::Sqrt);
    return is_loose ? bitcast(DType::F32, bitcast(DType::I32, node) + ulps) : node;
  });
  const Expr value = substitute(loose, pair_up(operands, {constant(DType::F32, a), constant(DType::F32, b)}));
  return static_cast<float>(value->value().real());
}

TEST(ExactRounding, AQuotientIsCorrectlyRounded) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> exponent(-40, 40);
  for (int i = 0; i < 1500; ++i) {
    const auto whole = [&] { return static_cast<float>(1 + random() % 300); };
    const float b = i % 2 == 0 ? whole() : -std::exp2(exponent(random));
    const float a = i % 3 == 0 ? b * whole() : std::exp2(exponent(random));
    ASSERT_EQ(evaluate_loosely(&exact_quotient_of, a, b, i % 7 - 3), a / b) << a << " / " << b;
  }
}

TEST(ExactRounding, OtherQuotientsAreTheDevices) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (const float a : {0.0F, -1e-40F, 1.0F, -3e38F, kInfinity}) {
    for (const float b : {-0.0F, 1e-40F, 0.25F, 3e38F, kInfinity}) {
      const float result = evaluate_loosely(&exact_quotient_of, a, b, 0);
      EXPECT_TRUE(result == a / b || (std::isnan(result) && std::isnan(a / b))) << a << " / " << b;
    }
  }
}

TEST(ExactRounding, TheRootOfASquareIsWhole) {
  const auto root = [](const Expr& x, const Expr&) { return exact_root_of(x); };
  for (int n = 1; n < 4000; n += 13) {
    ASSERT_EQ(evaluate_loosely(root, static_cast<float>(n * n), 0, n % 7 - 3), static_cast<float>(n));
  }
  EXPECT_EQ(evaluate_loosely(root, 2, 0, 0), std::sqrt(2.0F));
}

}  // namespace
}  // namespace kiln::test
