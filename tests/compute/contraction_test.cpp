#include "compute/contraction.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compute/attention.h"
#include "compute/pattern.h"
#include "kiln/ops.h"
#include "support/containers.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Stage last_stage(const Tensor& result) { return collect_stages({result}).back(); }
std::vector<int64_t> sizes(const std::vector<Axis>& axes) { return static_shape(extents_of(axes)).value(); }

class Contractions : public testing::Test {
 protected:
  /// `term` is given the row, the step and the column.
  static Stage product(FunctionRef<Expr(const Expr&, const Expr&, const Expr&)> term) {
    const Expr k = reduce_axis(64);
    return last_stage(compute({3, 5}, [&](const Indices& at) { return sum(term(at[0], k, at[1]), {k}); }));
  }

  void expect_scaled_weights(const Stage& stage) const {
    const auto found = match_contraction(stage);
    ASSERT_TRUE(found.has_value());
    EXPECT_EQ(found->pattern(), Pattern::Contraction);
    EXPECT_EQ(found->left.buffer(), x);
    EXPECT_FALSE(found->left.is_decoded());
    EXPECT_EQ(found->right.buffer(), codes);
    EXPECT_THAT(map(found->right.side_loads, [](const Expr& load) { return load->buffer(); }),
                ElementsAre(scales));
    EXPECT_THAT(sizes(found->rows()), ElementsAre(3));
    EXPECT_THAT(sizes(found->columns()), ElementsAre(5));
  }

  const Tensor x = placeholder({3, 64});
  const Tensor codes = placeholder({64, 5}, DType::I8);
  const Tensor scales = placeholder({2, 5});
};

TEST_F(Contractions, TheOperandsAreTheSameHoweverTheFactorsAreWritten) {
  const auto code = [&](const Expr& k, const Expr& n) { return cast(DType::F32, codes(k, n)); };
  using Index = const Expr&;
  expect_scaled_weights(
      product([&](Index m, Index k, Index n) { return x(m, k) * (code(k, n) * scales(k / 32, n)); }));
  expect_scaled_weights(
      product([&](Index m, Index k, Index n) { return x(m, k) * code(k, n) * scales(k / 32, n); }));
  expect_scaled_weights(
      product([&](Index m, Index k, Index n) { return scales(k / 32, n) * code(k, n) * x(m, k); }));
  expect_scaled_weights(
      product([&](Index m, Index k, Index n) { return code(k, n) * (x(m, k) * scales(k / 32, n)); }));
}

TEST_F(Contractions, FloatsAreNeverRegrouped) {
  const Tensor floats = placeholder({64, 5});
  const Stage stage = product(
      [&](const Expr& m, const Expr& k, const Expr& n) { return x(m, k) * floats(k, n) * scales(0, n); });
  EXPECT_FALSE(match_contraction(stage).has_value());
}

TEST_F(Contractions, ATableIsASideLoad) {
  const Tensor table = placeholder({16});
  const auto found = match_contraction(product([&](const Expr& m, const Expr& k, const Expr& n) {
    return x(m, k) * table(cast(DType::I64, codes(k, n) & 15));
  }));
  ASSERT_TRUE(found.has_value());
  EXPECT_EQ(found->right.buffer(), codes);
  EXPECT_EQ(found->right.side_loads.at(0)->buffer(), table);
}

TEST_F(Contractions, AFactorOfBothRowsAndColumnsIsNoOperand) {
  const Stage distance = product([&](const Expr& m, const Expr& k, const Expr& n) {
    const Expr difference = x(m, k) - cast(DType::F32, codes(k, n));
    return difference * difference;
  });
  EXPECT_EQ(match_contraction(distance).has_value(), false);
}

TEST_F(Contractions, AConvolutionHasAWindowAndADepth) {
  const Tensor filters = placeholder({8, 4, 3, 2});
  const Stage stage = last_stage(ops::conv(placeholder({1, 4, 9, 9}), filters));
  const Contraction conv = match_with_filter(stage).value();
  EXPECT_EQ(conv.right.buffer(), filters);
  EXPECT_THAT(sizes(conv.window), ElementsAre(3, 2));
  EXPECT_THAT(sizes(conv.depth), ElementsAre(4));
  EXPECT_THAT(sizes(conv.rows()), ElementsAre(7, 8));
  EXPECT_EQ(match_with_weights(stage, {filters}).value().right.buffer(), filters);
  EXPECT_FALSE(match_with_weights(stage, {}).has_value());
}

TEST_F(Contractions, ADepthwiseFilterHasNoColumns) {
  const Stage stage = last_stage(ops::conv(placeholder({1, 4, 9, 9}), placeholder({4, 1, 3, 3}), {}, 4));
  EXPECT_THAT(match_with_filter(stage).value().columns(), IsEmpty());
  EXPECT_EQ(pattern_of(stage), Pattern::Window);
}

TEST(Attention, NeedsAReductionBetweenItsProducts) {
  const Tensor scores = ops::matmul(placeholder({6, 4}), placeholder({4, 6}));
  const Tensor values = placeholder({6, 4});
  const std::vector<Stage> stages = collect_stages({ops::matmul(ops::softmax(scores), values)});
  const auto found = match_attention(stages);
  ASSERT_TRUE(found.has_value());
  EXPECT_EQ(found->mix.right.buffer(), values);
  EXPECT_EQ(found->mix.left.buffer(), stages[found->weights_at].output());
  EXPECT_FALSE(match_attention(collect_stages({ops::matmul(ops::relu(scores), values)})).has_value());
}

}  // namespace
}  // namespace kiln::test
