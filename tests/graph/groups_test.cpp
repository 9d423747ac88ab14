// Each pass over groups, by itself, and the verifier.
#include "graph/groups/fusion.h"
#include "graph/groups/merge_groups.h"
#include "graph/groups/narrow_precision.h"
#include "graph/groups/share_storage.h"
#include "graph/passes/passes.h"
#include "tests/graph/graph_checks.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;
using testing::SizeIs;

class Groups : public GraphTest {
 protected:
  void group(const std::vector<Tensor>& outputs) {
    finish(outputs);
    apply(&inline_views);
    apply_to_groups([&] { groups = fuse(graph.stages); });
  }

  Tensor layer(const Tensor& x, int64_t width) {
    return ops::matmul(x, weights({shape_of(x).back(), width}));
  }

  std::vector<size_t> result_counts() const {
    return map(groups, [](const Group& own) { return own.results.size(); });
  }
};

using Fuse = Groups;

TEST_F(Fuse, AProductTakesItsEpilogue) {
  group({ops::relu(ops::add(layer(input({3, 5}), 4), input({3, 4})))});
  ASSERT_THAT(groups, SizeIs(1));
  EXPECT_EQ(groups[0].results, std::vector{graph.outputs[0].buffer});
}

TEST_F(Fuse, ASoftmaxIsOneGroupAndAScanStandsAlone) {
  group({ops::relu(ops::cumsum(ops::softmax(input({3, 5})), 1))});
  ASSERT_THAT(groups, SizeIs(3));
  EXPECT_THAT(groups[1].stages, SizeIs(1));
}

class MergeGroups : public Groups {
 protected:
  void merge(const MergeLimits& limits = {.follows_results = true}) {
    apply_to_groups([&] { merge_groups(groups, graph, limits); });
  }

  Tensor attention_weights() { return ops::softmax(ops::matmul(input({6, 4}), input({4, 6}))); }
};

TEST_F(MergeGroups, AttentionIsOneGroup) {
  group({ops::matmul(attention_weights(), input({6, 4}))});
  merge();
  EXPECT_THAT(result_counts(), ElementsAre(1));
}

TEST_F(MergeGroups, WhatStaysInTheCacheIsNotWorthIt) {
  const Tensor kept = layer(input({3, 5}), 5);
  group({ops::matmul(ops::sigmoid(kept), ops::transpose(kept, {1, 0}))});
  merge({.cached_bytes = 1024, .follows_results = true});
  EXPECT_THAT(groups, SizeIs(3));
}

TEST_F(MergeGroups, WeightsThatOthersReadStayAResultAndTheirReaderWaits) {
  const Tensor shares = attention_weights();
  group({ops::cumsum(shares, 1), ops::matmul(shares, input({6, 4}))});
  merge();
  EXPECT_THAT(result_counts(), ElementsAre(2, 1, 1));
}

TEST_F(MergeGroups, NoCycleIsMade) {
  // The values follow from the weights, through a scan that can join neither.
  const Tensor shares = attention_weights();
  group({ops::matmul(shares, ops::cumsum(shares, 1))});
  const size_t before = groups.size();
  merge();
  EXPECT_THAT(groups, SizeIs(before));
}

TEST_F(MergeGroups, AMapFollowsAProductThatIsKept) {
  const Tensor kept = layer(input({3, 5}), 5);
  group({ops::matmul(ops::sigmoid(kept), ops::transpose(kept, {1, 0}))});
  merge({.follows_results = false});
  EXPECT_THAT(result_counts(), ElementsAre(1, 1, 1));
  merge();
  EXPECT_THAT(result_counts(), ElementsAre(2, 1));
}

TEST_F(MergeGroups, ANormFollowsASumThatIsKept) {
  const Tensor kept = ops::add(input({3, 5}), input({3, 5}));
  group({ops::add(layer(ops::layer_norm(kept, weights({5})), 5), kept)});
  merge();
  EXPECT_THAT(result_counts(), ElementsAre(2, 1));
}

using NarrowPrecision = MergeGroups;

TEST_F(NarrowPrecision, WeightsAndWhatPassesBetweenKernelsBecomeHalves) {
  group({layer(ops::relu(layer(input({3, 5}), 6)), 4)});
  apply_to_groups([&] { narrow_precision(groups, graph, HalfUse::Storage, {}); }, 5e-3);
  EXPECT_EQ(groups[0].results[0].dtype(), DType::F16);
  EXPECT_EQ(groups[1].results[0].dtype(), DType::F32);
  for (const auto& [buffer, data] : graph.constants) EXPECT_EQ(data.dtype(), DType::F16);
  EXPECT_THAT(graph.constants, SizeIs(2));
}

TEST_F(NarrowPrecision, EachResultOfAGroupIsNarrowed) {
  const Tensor kept = layer(input({3, 5}), 5);
  group({ops::matmul(ops::sigmoid(kept), ops::transpose(kept, {1, 0}))});
  merge();
  apply_to_groups([&] { narrow_precision(groups, graph, HalfUse::Storage, {}); }, 5e-3);
  EXPECT_THAT(map(groups[0].results, &Buffer::dtype), ElementsAre(DType::F16, DType::F16));
}

class ShareStorage : public Groups {
 protected:
  void share() {
    share_storage(groups, graph);
    ASSERT_EQ(find_fault(groups, graph), std::nullopt);
  }

  /// The offset, and then the steps.
  std::vector<int64_t> strides_of(const Buffer& tensor) const {
    const Strides strides = graph.storage.of(tensor).strides;
    return static_shape(concatenated({strides.offset}, strides.steps)).value();
  }
};

TEST_F(ShareStorage, PartsAreComputedInTheirPlaces) {
  const Tensor x = input({3, 5});
  group({layer(ops::concat({layer(x, 4), layer(x, 6)}, 1), 2)});
  share();
  ASSERT_THAT(groups, SizeIs(3));
  EXPECT_THAT(strides_of(groups[0].results[0]), ElementsAre(0, 10, 1));
  EXPECT_THAT(strides_of(groups[1].results[0]), ElementsAre(4, 10, 1));
  EXPECT_EQ(graph.storage.owner_of(groups[1].results[0]), groups[2].inputs()[0]);
}

TEST_F(ShareStorage, NestedConcatenationsLieInTheOutput) {
  const Tensor x = input({3, 5});
  const Tensor inner = ops::concat({layer(x, 4), layer(x, 6)}, 1);
  group({ops::concat({layer(x, 10), inner}, 0)});
  share();
  ASSERT_THAT(groups, SizeIs(3));
  EXPECT_THAT(strides_of(groups[2].results[0]), ElementsAre(34, 10, 1));
  for (const Group& own : groups) EXPECT_EQ(graph.storage.owner_of(own.results[0]), graph.outputs[0].buffer);
}

TEST_F(ShareStorage, APartThatIsAnInputIsCopiedAlone) {
  const Tensor x = input({3, 5});
  group({ops::concat({x, layer(x, 4)}, 1)});
  share();
  ASSERT_THAT(groups, SizeIs(2));
  EXPECT_THAT(shape_of(groups[1].results[0]), ElementsAre(3, 5));
}

TEST_F(ShareStorage, AConcatenationOfInputsStaysOneKernel) {
  group({ops::concat({input({3, 5}), input({3, 5}), input({3, 5})}, 1)});
  share();
  EXPECT_THAT(groups, SizeIs(1));
}

TEST_F(ShareStorage, AnOutputThatIsReadAgainIsComputedThere) {
  const Tensor hidden = layer(input({3, 5}), 4);
  group({hidden, layer(hidden, 2)});
  share();
  ASSERT_THAT(groups, SizeIs(2));
  EXPECT_EQ(graph.storage.owner_of(groups[0].results[0]), graph.outputs[0].buffer);
}

TEST_F(ShareStorage, RowsAreNeverScattered) {
  const Tensor hidden = layer(input({3, 5}), 4);
  group({ops::transpose(hidden, {1, 0}), layer(hidden, 2)});
  share();
  EXPECT_THAT(groups, SizeIs(3));
}

TEST_F(ShareStorage, ASliceIsAView) {
  group({ops::cumsum(ops::slice(input({6, 8}), 1, 2, 7), 1)});
  share();
  ASSERT_THAT(groups, SizeIs(1));
  EXPECT_THAT(strides_of(groups[0].inputs()[0]), ElementsAre(2, 8, 1));
  EXPECT_EQ(graph.storage.owner_of(groups[0].inputs()[0]), graph.inputs[0].buffer);
}

class GraphVerifier : public Groups {
 protected:
  GraphVerifier() { finish({ops::relu(layer(input({3, 5}), 4))}); }

  void expect_fault(const std::string& words) { EXPECT_THAT(find_fault(graph), Optional(HasSubstr(words))); }
};

TEST_F(GraphVerifier, StagesMustBeInOrder) {
  std::swap(graph.stages[0], graph.stages[1]);
  expect_fault("which nothing has computed");
}

TEST_F(GraphVerifier, ATensorHasOneWriter) {
  graph.stages.insert(graph.stages.begin(), Stage(graph.stages[0]));
  expect_fault("defined twice");
}

TEST_F(GraphVerifier, ReadersMustAgreeWithTheWriter) {
  Stage& product = graph.stages[0];
  std::swap(product.axes[0], product.axes[1]);
  expect_fault("has the shape [3, 4], but its axes are [4, 3]");
  product.outputs[0] = edited(product.output(), [](TensorNode& node) { node.shape = to_shape({4, 3}); });
  expect_fault("as float32[3, 4], but it is float32[4, 3]");
}

TEST_F(GraphVerifier, AValueHasItsOutputsTypeAndOnlyItsAxes) {
  Stage& relu = graph.stages[1];
  relu.value() = make_var("stray");
  expect_fault("is float32, but its value is int64");
  relu.value() = cast(DType::F32, relu.value());
  expect_fault("uses 'stray'");
}

TEST_F(GraphVerifier, OutputsAreWrittenAndNeverRead) {
  graph.outputs.push_back({"again", graph.stages[0].output()});
  expect_fault("reads the output");
  graph.outputs.pop_back();
  graph.stages.pop_back();
  expect_fault("no stage computes the output 'y0'");
}

TEST_F(GraphVerifier, OnlyResultsLeaveAGroup) {
  groups = {{{graph.stages[0], graph.stages[1]}, graph.stages[0].outputs},
            {{graph.stages[2]}, graph.stages[2].outputs}};
  EXPECT_THAT(find_fault(groups, graph), Optional(HasSubstr("which nothing has computed")));
}

}  // namespace
}  // namespace kiln::test
