// Each pass over stages, by itself.
#include "graph/passes/passes.h"

#include "tests/graph/graph_checks.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using testing::SizeIs;

/// A weight that each 8 steps of its depth scale by a factor of their own.
Tensor dequantized(const Tensor& codes, const Tensor& scales) {
  return compute(codes.shape(),
                 [&](const Indices& at) { return cast(DType::F32, codes(at)) * scales(at[0] / 8, at[1]); });
}

ops::Window padded_by(int64_t cells, int64_t dilation = 1) {
  return {.dilations = {dilation, dilation}, .pads = {{cells, cells}, {cells, cells}}};
}

using InlineViews = GraphTest;

TEST_F(InlineViews, AMapTakesAChainOfViews) {
  finish({ops::relu(ops::reshape(ops::transpose(input({6, 5}), {1, 0}), {3, 10}))});
  apply(&inline_views_into_maps);
  EXPECT_THAT(graph.stages, SizeIs(2));
  EXPECT_EQ(graph.stages[0].inputs(), std::vector{graph.inputs[0].buffer});
}

TEST_F(InlineViews, AProductTakesAViewOnlyInTheSecondPass) {
  finish({ops::matmul(ops::transpose(input({6, 5}), {1, 0}), input({6, 4}))});
  apply(&inline_views_into_maps);
  EXPECT_NE(the_contraction().left.buffer(), graph.inputs[0].buffer);
  apply(&inline_views);
  EXPECT_EQ(the_contraction().left.buffer(), graph.inputs[0].buffer);
}

TEST_F(InlineViews, AProductSplitsItsDepthInsteadOfDividing) {
  finish({ops::matmul(ops::reshape(ops::transpose(input({3, 5, 4}), {1, 0, 2}), {5, 12}), weights({12, 2}))});
  apply(&inline_views);
  EXPECT_THAT(static_shape(extents_of(the_contraction().depth)).value(), ElementsAre(3, 4));
}

TEST_F(InlineViews, AProductKeepsTheDepthOfWeightsThatAreAnInput) {
  finish({ops::matmul(ops::reshape(ops::transpose(input({3, 5, 4}), {1, 0, 2}), {5, 12}), input({12, 2}))});
  apply(&inline_views);
  EXPECT_THAT(static_shape(extents_of(the_contraction().depth)).value(), ElementsAre(12));
}

using InlineDecoding = GraphTest;

TEST_F(InlineDecoding, AProductDecodesItsOwnWeights) {
  finish({ops::matmul(input({3, 32}), dequantized(weights({32, 20}, DType::I8), weights({4, 20})))});
  apply(&inline_decoding);
  const Operand right = the_contraction().right;
  EXPECT_EQ(right.load.dtype(), DType::I8);
  ASSERT_THAT(right.side_loads, SizeIs(1));
  EXPECT_THAT(shape_of(right.side_loads[0]->buffer()), ElementsAre(4, 20));
}

TEST_F(InlineDecoding, WeightsThatAreNoSmallerAreLeftToFolding) {
  finish({ops::matmul(input({3, 32}), dequantized(weights({32, 20}, DType::I32), weights({4, 20})))});
  apply(&inline_decoding);
  EXPECT_FALSE(the_contraction().right.is_decoded());
}

using KeepHalves = GraphTest;

TEST_F(KeepHalves, AProductReadsFloat16Itself) {
  const auto widened = [&](const std::vector<int64_t>& shape) {
    return ops::cast(input(shape, DType::F16), DType::F32);
  };
  const Tensor image = widened({1, 2, 5, 5});
  finish({ops::conv(image, widened({3, 2, 3, 3}), padded_by(1))});
  apply([](Graph& graph) { keep_halves(graph, true); });
  EXPECT_EQ(the_contraction().left.load.dtype(), DType::F16);
  EXPECT_EQ(the_contraction().right.load.dtype(), DType::F16);
}

using RoundExactly = GraphTest;

TEST_F(RoundExactly, OnlyAQuotientBeforeAStepIsCorrected) {
  const Tensor a = input({7});
  const Tensor b = input({7});
  const auto rounded_down = [](const std::vector<Expr>& x) { return floor(x[0]); };
  finish({ops::elementwise({ops::divide(a, b)}, rounded_down), ops::divide(b, a)});
  const std::vector<Stage> before = graph.stages;
  apply(&round_exactly, 0);
  std::vector<size_t> changed;
  for (size_t i = 0; i < before.size(); ++i) {
    if (!equal(before[i].value(), graph.stages[i].value())) changed.push_back(i);
  }
  EXPECT_THAT(changed, ElementsAre(0));
}

using ChooseLayouts = GraphTest;

TEST_F(ChooseLayouts, ChannelsGoLastAndReadersFollow) {
  finish({ops::relu(ops::conv(input({1, 2, 5, 6}), weights({3, 2, 1, 1})))});
  apply(&choose_layouts);
  EXPECT_THAT(shape_of(the_contraction().stage.output()), ElementsAre(1, 5, 6, 3));
  EXPECT_THAT(shape_of(graph.stages[graph.stages.size() - 2].output()), ElementsAre(1, 5, 6, 3));
  EXPECT_THAT(shape_of(graph.outputs[0].buffer), ElementsAre(1, 3, 5, 6));
}

TEST_F(ChooseLayouts, WeightsOnTheLeftGoLastToo) {
  finish({ops::matmul(weights({4, 6}), input({6, 5}))});
  apply(&choose_layouts);
  EXPECT_THAT(shape_of(the_contraction().stage.output()), ElementsAre(5, 4));
  EXPECT_TRUE(graph.constants.contains(the_contraction().right.buffer()));
}

using SkipPadding = GraphTest;

TEST_F(SkipPadding, AFilterWiderThanTheImageIsItsMiddleTap) {
  finish({ops::conv(input({1, 2, 4, 4}), weights({3, 2, 3, 3}), padded_by(4, 4))});
  apply(&skip_padding);
  EXPECT_EQ(typical_count(the_contraction().steps()), 2);
}

TEST_F(SkipPadding, TheFilterMayBeWrittenFirst) {
  const Tensor padded = ops::pad(input({4, 2}), {{4, 4}, {0, 0}});
  const Tensor filter = weights({3, 2, 3});
  const Expr tap = reduce_axis(3);
  const Expr channel = reduce_axis(2);
  finish({compute({4, 3}, [&](const Indices& at) {
    return sum(filter(tap, channel, at[1]) * padded(at[0] + tap * 4, channel), {tap, channel});
  })});
  apply(&skip_padding);
  EXPECT_EQ(typical_count(the_contraction().steps()), 2);
}

using ApplyWinograd = GraphTest;

TEST_F(ApplyWinograd, AConvolutionBecomesProductsWithTheDirectFormAsItsFallback) {
  const Tensor image = ops::conv(input({1, 1, 4, 4}), weights({32, 1, 1, 1}));
  finish({ops::conv(image, weights({4, 32, 3, 3}), padded_by(1))});
  apply(&choose_layouts);
  const auto take_a_tile = [](const Stage&, const std::vector<int64_t>& tiles) {
    return std::ranges::max(tiles);
  };
  apply([&](Graph& own) { apply_winograd(own, {.largest_side = 2}, take_a_tile); });

  const auto fallbacks = filter(graph.stages, [](const Stage& stage) { return stage.output()->is_fallback; });
  ASSERT_THAT(fallbacks, SizeIs(1));
  EXPECT_THAT(match_contraction(fallbacks[0]).value().window, SizeIs(2));
  const auto has_points = [](const Stage& stage) {
    return typical_count(match_contraction(stage)->batch) == 16;
  };
  EXPECT_THAT(filter(stages_with(Pattern::Contraction), has_points), SizeIs(1));
}

class PackWeights : public GraphTest {
 protected:
  void pack(bool inputs_too = false) {
    apply([&](Graph& own) { pack_weights(own, [](const Stage&) { return int64_t{8}; }, inputs_too); });
  }
};

TEST_F(PackWeights, ConstantsBecomePanelsThatSayTheirWidth) {
  finish({ops::matmul(input({3, 5}), weights({5, 20}))});
  pack();
  const Operand right = the_contraction().right;
  EXPECT_EQ(right.panel_width(), 8);
  EXPECT_THAT(shape_of(right.buffer()), ElementsAre(3, 5, 8));
}

TEST_F(PackWeights, CodesAndScalesArePackedApartAndStaySmall) {
  finish({ops::matmul(input({3, 32}), dequantized(weights({32, 20}, DType::I8), weights({4, 20})))});
  apply(&inline_decoding);
  pack();
  const Operand right = the_contraction().right;
  EXPECT_EQ(right.load.dtype(), DType::I8);
  EXPECT_THAT(shape_of(right.buffer()), ElementsAre(3, 32, 8));
  EXPECT_THAT(shape_of(right.side_loads.at(0)->buffer()), ElementsAre(3, 4, 8));
}

TEST_F(PackWeights, FiltersThatAreInputsArePackedOnlyIfAsked) {
  finish({ops::conv(input({1, 2, 5, 5}), input({6, 2, 3, 3}))});
  apply(&choose_layouts);
  pack();
  EXPECT_EQ(the_contraction().right.panel_width(), std::nullopt);
  pack(/*inputs_too=*/true);
  EXPECT_EQ(the_contraction().right.panel_width(), 6);
}

class SplitReductions : public GraphTest {
 protected:
  void split() {
    apply([](Graph& own) { split_reductions(own, [](const Stage&) { return int64_t{4}; }); });
  }
};

TEST_F(SplitReductions, TheLastPartMayBeShort) {
  finish({ops::reduce_max(input({2, 100}), {1})});
  split();
  const std::vector<Stage> reductions = filter(graph.stages, &Stage::is_reduction);
  ASSERT_THAT(reductions, SizeIs(2));
  EXPECT_THAT(shape_of(reductions[0].output()), ElementsAre(4, 2));
}

TEST_F(SplitReductions, AProductStaysOne) {
  finish({ops::matmul(input({2, 120}), input({120, 3}))});
  split();
  EXPECT_THAT(shape_of(the_contraction().stage.output()), ElementsAre(3, 2, 3));
}

using FoldConstants = GraphTest;

TEST_F(FoldConstants, OnlyWhatARunNeedsIsLeft) {
  const Tensor table = ops::sigmoid(ops::matmul(weights({20, 4}), weights({4, 20})));
  finish({ops::add(input({20, 20}), table)});
  apply(&fold_constants);
  EXPECT_THAT(graph.stages, SizeIs(2));
  EXPECT_THAT(graph.constants, SizeIs(1));
}

}  // namespace
}  // namespace kiln::test
