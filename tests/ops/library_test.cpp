// The operator library as a kernel author calls it. The tests beside this one reach it through ONNX.
#include "compute/loop_nests.h"
#include "ir/interpreter.h"
#include "ir/printer.h"
#include "kiln/ops.h"
#include "tests/support/helpers.h"

namespace kiln {
namespace {

using test::FailsWith;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

// The elements of `result` when the vector `input` holds `values`.
std::vector<float> evaluate(const Tensor& result, const Tensor& input, const std::vector<float>& values) {
  const Array data = Array::view(DType::F32, {std::ssize(values)}, values.data());
  const Array output = interpret(to_function("test", {input}, {result}), {data}, Checks::Strict).front();
  return {output.values<float>().begin(), output.values<float>().end()};
}

std::vector<std::string> stage_names(const Tensor& result) {
  std::vector<std::string> names;
  for (const Stage& stage : collect_stages({result})) names.push_back(stage.output().name());
  return names;
}

TEST(OperatorLibrary, Elementwise) {
  const Tensor x = placeholder({dim("n")});
  const Tensor square = ops::multiply(x, x);
  EXPECT_THAT(evaluate(ops::add(x, square), x, {-2, 0.5}), ElementsAre(2, 0.75));
  EXPECT_THAT(evaluate(ops::maximum(x, square), x, {-2, 0.5}), ElementsAre(4, 0.5));
  EXPECT_THAT(evaluate(ops::minimum(x, square), x, {-2, 0.5}), ElementsAre(-2, 0.25));
}

TEST(OperatorLibrary, SliceFollowsPython) {
  const Tensor x = placeholder({dim("n")});
  EXPECT_THAT(evaluate(ops::slice(x, 0, -1, -9, -2), x, {1, 2, 3, 4, 5}), ElementsAre(5, 3, 1));
  EXPECT_THAT(evaluate(ops::slice(x, 0, -8, -9, -1), x, {1, 2, 3}), ElementsAre());
}

TEST(OperatorLibrary, RunningSumsAndLayerNorm) {
  const Tensor x = placeholder({2});
  EXPECT_THAT(evaluate(ops::cumsum(x, 0), x, {3, 7}), ElementsAre(3, 10));
  EXPECT_THAT(evaluate(ops::layer_norm(x, x), x, {3, 7}), Pointwise(FloatNear(1e-4F), {-3.F, 7.F}));
}

TEST(OperatorLibrary, StagesAppearOnlyWhereNeeded) {
  const Tensor image = placeholder({1, 4, 7, 7});
  const ops::Window padded = {.pads = {{1, 1}, {0, 0}}};
  EXPECT_THAT(stage_names(ops::conv(image, placeholder({8, 4, 3, 3}))), ElementsAre("conv"));
  EXPECT_THAT(stage_names(ops::conv(image, placeholder({4, 1, 3, 3}), padded, 4)),
              ElementsAre("pad", "depthwise_conv"));
  EXPECT_THAT(stage_names(ops::conv(image, placeholder({8, 2, 3, 3}), {}, 2)),
              ElementsAre("grouped_conv", "reshape"));
  EXPECT_THAT(stage_names(ops::reshape(image, {1, 4, -1, 7})), ElementsAre());
}

TEST(OperatorLibrary, ReshapeLeavesOtherAxesPlain) {
  const Expr batch = dim("batch");
  const Expr seq = dim("seq");
  const Tensor heads = ops::reshape(placeholder({batch, seq, 24}), {batch, seq, -1, 8});
  const Expr read =
      collect_stages({heads}).front().value_at({make_var("b"), make_var("s"), make_var("h"), make_var("d")});
  EXPECT_EQ(to_string(heads.shape()), "[batch, seq, 3, 8]");
  EXPECT_EQ(to_string(read->operands), "[b, s, h * 8 + d]");
}

TEST(OperatorLibrary, ConditionsOnExtentsMustFollowFromTheirRanges) {
  const auto pool = [](const Expr& width) {
    return ops::max_pool(placeholder({1, 1, width}), {.kernel = {5}});
  };
  EXPECT_THAT([&] { pool(dim("width")); }, FailsWith("cannot rule out that the window spans 5 cells"));
  EXPECT_EQ(to_string(pool(dim("width", 5)).shape()), "[1, 1, width - 4]");
}

}  // namespace
}  // namespace kiln
