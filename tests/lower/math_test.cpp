// The error bounds of lower-math's approximations, in native code.
#include <bit>
#include <cmath>

#include "kiln/compile.h"
#include "tests/ir/oracle.h"
#include "tests/lower/pass_text.h"

namespace kiln::test {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Approximation {
  const char* name;
  Expr (*define)(const Expr&);
  double (*exact)(double);
  double relative_bound;
  bool is_periodic = false;
};

const Approximation kApproximations[] = {
    {"exp", exp, [](double x) { return std::exp(x); }, 3e-7},
    {"log", log, [](double x) { return std::log(x); }, 3e-7},
    {"tanh", tanh, [](double x) { return std::tanh(x); }, 5e-7},
    {"erf", erf, [](double x) { return std::erf(x); }, 5e-7},
    {"sin", sin, [](double x) { return std::sin(x); }, 3e-7, true},
    {"cos", cos, [](double x) { return std::cos(x); }, 3e-7, true},
    {"sigmoid", sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 4e-7},
};

/// Every exponent and sign, subnormals and NaNs too; and more densely where the functions bend.
std::vector<float> sweep() {
  std::vector<float> values;
  for (uint64_t bits = 0; bits < (uint64_t{1} << 32); bits += 8191) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  for (int i = -250'000; i <= 250'000; ++i) values.push_back(static_cast<float>(i) * 4.1e-5F);
  return values;
}

class LowerMath : public testing::TestWithParam<const char*> {
 protected:
  static std::vector<double> run(Expr (*function)(const Expr&), const std::vector<float>& values) {
    const Tensor x = placeholder({dim("n")}, DType::F32, "x");
    const Tensor y = compute(x.shape(), [&](const Indices& i) { return function(x(i)); });
    const Model model = build(Schedule({x}, {y}), {.target = GetParam(), .threads = 1});
    return numbers_in(model.run({{"x", Array::view(DType::F32, {std::ssize(values)}, values.data())}})[0]);
  }
};

TEST_P(LowerMath, StaysWithinItsBounds) {
  const std::vector<float> inputs = sweep();
  for (const Approximation& function : kApproximations) {
    const std::vector<double> results = run(function.define, inputs);
    double worst = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const double exact = function.exact(inputs[i]);
      const auto rounded = static_cast<float>(exact);
      if (results[i] == rounded || (std::isnan(exact) && std::isnan(results[i]))) continue;
      // Subnormal numbers are as far apart as the smallest normal ones.
      const double size = std::max<double>(std::abs(exact), std::numeric_limits<float>::min());
      const double error = std::abs(results[i] - exact) / size;
      ASSERT_LE(error, function.relative_bound) << function.name << "(" << inputs[i] << ") is " << results[i];
      worst = std::max(worst, error);
    }
    fmt::print("{}: relative error at most {:.2g}\n", function.name, worst);
  }
}

TEST_P(LowerMath, IsExactAtSpecialValues) {
  for (const Approximation& function : kApproximations) {
    std::vector<float> inputs = {0.0F, -0.0F, kInfinity, -kInfinity, std::nanf("")};
    if (!function.is_periodic) inputs.insert(inputs.end(), {1000, -1000});
    const std::vector<double> results = run(function.define, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto text = [](double value) {
        return std::isnan(value) ? "nan" : fmt::format("{:.7g}", static_cast<float>(value));
      };
      EXPECT_EQ(text(results[i]), text(function.exact(inputs[i])))
          << function.name << "(" << inputs[i] << ")";
    }
  }
  EXPECT_EQ(run(log, {1})[0], 0);
}

INSTANTIATE_TEST_SUITE_P(Targets, LowerMath, testing::Values("cpu", "cpu:arch=x86-64-v3", "cpu:arch=x86-64"));

TEST(LowerMathText, LeavesDoublesAndOtherFunctions) {
  expect_unchanged("lower-math",
                   "y[0] = float32(exp(float64(x[0]))) + float32(sin(float64(x[1]))) + sqrt(x[2])");
}

TEST(LowerMathText, ComputesHalvesInFloat32) {
  const std::string text =
      to_string(find_pass("lower-math").run(function_with("y[0] = float32(tanh(float16(x[0])))")));
  EXPECT_EQ(text.find("tanh"), std::string::npos);
  EXPECT_NE(text.find("y[0] = float32(float16(min(max(float32(float16(x[0])) *"), std::string::npos) << text;
}

}  // namespace
}  // namespace kiln::test
