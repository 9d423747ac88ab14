#include "ir/interpreter.h"
#include "ir/traverse.h"
#include "tests/ir/oracle.h"
#include "tests/lower/pass_text.h"
#include "tests/support/helpers.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;

constexpr std::string_view kPass = "eliminate-invariant-loops";

/// The first four elements of y after the pass, where memory starts at zero and n is 0.
std::vector<double> result_of(std::string_view body) {
  const Function function = find_pass(kPass).run(function_with(body));
  ExprMap<int64_t> dims;
  for (const Expr& size : dims_of(function)) dims[size] = 0;
  const std::vector<double> zeros(16);
  const std::vector<Array> inputs = {array_of(DType::F32, {16}, zeros), array_of(DType::F32, {4, 4}, zeros)};
  std::vector<double> y = numbers_in(interpret(function, inputs, Checks::Bounds, dims)[0]);
  y.resize(4);
  return y;
}

TEST(InvariantLoops, GetsTheTrapsRight) {
  EXPECT_THAT(result_of("for k in range(n) { y[0] = 1.0 }"), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(result_of("for k in range(3) from 2 { if k >= 2 { y[0] = 1.0 } }"), ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(result_of("bound(threadIdx.x) for t in range(6) from 2 { y[0] = 1.0 }"),
              ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(result_of("for k in range(4) { if k == 3 { y[0] = 1.0 } }"), ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(result_of("for k in range(4) { for j in range(k) { y[j] = 1.0 } }"), ElementsAre(1, 1, 1, 0));
  EXPECT_THAT(result_of("for k in range(4) { let t = k  y[t] = 1.0 }"), ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(result_of("for k in range(32) { y[0] = y[0] + 1.0 }"), ElementsAre(32, 0, 0, 0));
  EXPECT_THAT(result_of("alloc b: float32[1]  for k in range(3) { b[0] = y[0]  y[0] = b[0] + 1.0 }"),
              ElementsAre(3, 0, 0, 0));
  EXPECT_THAT(result_of("for k in range(4) { y[0] = 1.0  if k < 1 { y[0] = 2.0 } }"),
              ElementsAre(1, 0, 0, 0));
}

TEST(InvariantLoops, RunsEveryKindOfLoopOnce) {
  for (const std::string kind : {"", "parallel", "vector", "unrolled"}) {
    expect_rewrite(kPass, kind + " for k in range(4) { y[0] = x[0] }", "y[0] = x[0]");
  }
  expect_rewrite(kPass, "for k in range(n) { y[0] = x[0] }", "if 1 <= n { y[0] = x[0] }");
}

TEST(InvariantLoops, WorksFromTheInsideOutwards) {
  expect_rewrite(kPass, "for a in range(3) { for i in range(16) { for b in range(5) { y[i] = x[i] } } }",
                 "for i in range(16) { y[i] = x[i] }");
}

TEST(InvariantLoops, TakesTheGuardOfASplitAtTheFirstStep) {
  expect_rewrite(kPass, "for t in range(16) { for k in range(4) { if k * 16 + t < 60 { y[t] = x[t] } } }",
                 "for t in range(16) { if t < 60 { y[t] = x[t] } }");
}

TEST(InvariantLoops, AcceptsAReadOfWhatTheIterationHasJustWritten) {
  expect_rewrite(kPass, "for k in range(4) { y[0] = x[0]  y[1] = y[0] + 1.0 }",
                 "y[0] = x[0]  y[1] = y[0] + 1.0");
  expect_unchanged(kPass, "for k in range(4) { y[0] = x[0] when n < 2  y[0] = y[0] + 1.0 }");
}

TEST(InvariantLoops, FollowsBlocks) {
  expect_rewrite(kPass, "for k in range(4) { block y(v: 4 = k) { y[0] = x[0] } }",
                 "block y(v: 4 = 0) { y[0] = x[0] }");
  expect_unchanged(kPass, "for k in range(4) { block y(v: 4 = k) { y[v] = x[0] } }");
  expect_unchanged(kPass, "for k in range(4) { block y(reduce v: 4 = k) { reduce sum y[0] with x[0] } }");
}

TEST(InvariantLoops, TakesNarrowIndices) {
  expect_unchanged(kPass, "for k in range(int32(4)) { y[int32(1)] = x[0]  y[int32(0)] = y[int32(0)] + 1.0 }");
}

TEST(InvariantLoops, ABoundLoopStaysAndItsFirstIndexActs) {
  const std::string acts_once = "bound(threadIdx.x) for t in range(6) from 2 { if t == 2 { y[0] = x[0] } }";
  expect_rewrite(kPass, "bound(threadIdx.x) for t in range(6) from 2 { y[0] = x[0] }", acts_once);
  expect_unchanged(kPass, acts_once);
}

TEST(InvariantLoops, EachOwnerWritesItsOwnMemory) {
  expect_unchanged(kPass, "alloc t: float32[] local  bound(threadIdx.x) for i in range(8) { t[] = x[0] }");
  expect_unchanged(kPass, "alloc t: float32[] local  bound(blockIdx.x) for i in range(8) { t[] = x[0] }");
  expect_unchanged(kPass, "alloc t: float32[] shared  bound(blockIdx.x) for i in range(8) { t[] = x[0] }");
  expect_rewrite(
      kPass, "alloc t: float32[] shared  bound(threadIdx.x) for i in range(8) { t[] = x[0] }",
      "alloc t: float32[] shared  bound(threadIdx.x) for i in range(8) { if i == 0 { t[] = x[0] } }");
}

TEST(InvariantLoops, EveryThreadReachesABarrier) {
  expect_unchanged(kPass, "bound(threadIdx.x) for i in range(8) { y[0] = x[0]  evaluate barrier() }");
}

TEST(InvariantLoops, EveryThreadWritesWhatAnotherBlockReads) {
  expect_unchanged(kPass, R"(
    alloc t: float32[]
    bound(threadIdx.x) for i in range(8) { block t() { t[] = x[0] } }
    bound(threadIdx.x) for i in range(8) { block y(v: 8 = i) { y[v] = t[] } })");
}

TEST(InvariantLoops, KeepsALoopThatReadsBackAWiderVector) {
  expect_unchanged("eliminate-invariant-loops", R"(
    for k in range(3) {
      y[ramp(0, 1, 2)] = x[ramp(0, 1, 2)]
      y[ramp(4, 1, 4)] = y[ramp(1, 1, 4)] + 1.0
    })");
}

}  // namespace
}  // namespace kiln::test
