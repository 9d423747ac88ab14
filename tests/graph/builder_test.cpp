// The public builder, from C++ and with public headers alone.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kiln/compile.h"
#include "kiln/ops.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;

Array floats(const std::vector<int64_t>& shape, const std::vector<float>& values) {
  Array array(DType::F32, shape);
  std::ranges::copy(values, array.values<float>().begin());
  return array;
}

TEST(GraphBuilder, TwoLayersCompileAndRun) {
  GraphBuilder graph;
  const Tensor x = graph.input("x", {dim("batch"), 2});
  const Tensor hidden = ops::relu(ops::matmul(x, graph.constant("w1", floats({2, 2}, {1, -1, 2, -2}))));
  graph.output("y", ops::matmul(hidden, graph.constant("w2", floats({2, 2}, {10, 20, 30, 40}))));

  const std::vector<Array> outputs = compile(graph).run({{"x", floats({2, 2}, {1, 1, -1, 0})}});
  EXPECT_THAT(outputs.at(0).values<float>(), ElementsAre(30, 60, 30, 40));
}

TEST(GraphBuilder, CopiesAreIndependent) {
  GraphBuilder first;
  const Tensor x = first.input("x", {3});
  first.output("y", ops::relu(x));
  GraphBuilder second = first;
  second.output("z", ops::sigmoid(x));
  EXPECT_EQ(compile(first).outputs().size(), 1U);
  EXPECT_EQ(compile(second).outputs().size(), 2U);
}

}  // namespace
}  // namespace kiln::test
