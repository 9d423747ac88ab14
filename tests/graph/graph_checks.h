#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "compute/pattern.h"
#include "frontend/source.h"
#include "graph/interpret.h"
#include "graph/verify.h"
#include "kiln/ops.h"
#include "support/containers.h"

namespace kiln::test {

/// A fixture that builds a graph, and holds each pass to the verifier and to the interpreter.
class GraphTest : public testing::Test {
 protected:
  /// Of values from -4 to 4, which are whole unless the type is a float.
  Array random_array(const std::vector<int64_t>& shape, DType dtype) {
    Array array(dtype, shape);
    std::uniform_real_distribution<double> values(-4, 4);
    for (int64_t i = 0; i < array.size(); ++i) {
      const Expr value = cast(dtype, constant(DType::F64, values(random_)));
      write_scalar(dtype, array.data() + i * size_of(dtype), value->value());
    }
    return array;
  }

  Tensor input(const std::vector<int64_t>& shape, DType dtype = DType::F32) {
    const std::string name = fmt::format("x{}", feeds_.size());
    feeds_[name] = random_array(shape, dtype);
    return builder_.input(name, to_shape(shape), dtype);
  }

  Tensor weights(const std::vector<int64_t>& shape, DType dtype = DType::F32) {
    return builder_.constant("w", random_array(shape, dtype));
  }

  /// The outputs are named y0, y1 and so on.
  void finish(const std::vector<Tensor>& outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) builder_.output(fmt::format("y{}", i), outputs[i]);
    graph = builder_.source()->to_graph({}, {});
    ASSERT_EQ(find_fault(graph), std::nullopt);
  }

  /// The pass must leave a valid graph with the same results, to within `tolerance` of the largest.
  void apply(FunctionRef<void(Graph&)> pass, double tolerance = 1e-5) {
    const std::vector<Array> before = interpret(graph, feeds_);
    pass(graph);
    ASSERT_EQ(find_fault(graph), std::nullopt);
    expect_near(interpret(graph, feeds_), before, tolerance);
  }

  /// The same for a pass over `groups`.
  void apply_to_groups(FunctionRef<void()> pass, double tolerance = 1e-5) {
    const std::vector<Array> before = interpret(graph, feeds_);
    pass();
    ASSERT_EQ(find_fault(groups, graph), std::nullopt);
    Graph grouped = graph;
    grouped.stages.clear();
    for (const Group& group : groups) append(grouped.stages, group.stages);
    expect_near(interpret(grouped, feeds_), before, tolerance);
  }

  std::vector<Stage> stages_with(Pattern pattern) const {
    return filter(graph.stages, [&](const Stage& stage) { return pattern_of(stage) == pattern; });
  }

  /// There must be just one.
  Contraction the_contraction() const {
    const std::vector<Stage> found = stages_with(Pattern::Contraction);
    EXPECT_EQ(found.size(), 1U);
    return match_contraction(found.at(0)).value();
  }

  static std::vector<int64_t> shape_of(const Buffer& buffer) { return static_shape(buffer.shape()).value(); }

  Graph graph;
  std::vector<Group> groups;

 private:
  static void expect_near(const std::vector<Array>& actual, const std::vector<Array>& expected,
                          double tolerance) {
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      ASSERT_EQ(actual[i].shape(), expected[i].shape());
      ASSERT_EQ(actual[i].dtype(), DType::F32);
      const std::span<float> wanted = expected[i].values<float>();
      const float largest = std::ranges::max(map(wanted, [](float value) { return std::abs(value); }));
      EXPECT_THAT(actual[i].values<float>(),
                  testing::Pointwise(testing::FloatNear(static_cast<float>(tolerance) * largest), wanted));
    }
  }

  GraphBuilder builder_;
  Feeds feeds_;
  std::mt19937 random_{1};
};

}  // namespace kiln::test
