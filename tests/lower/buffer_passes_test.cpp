// The passes that change buffers, before and after.
#include "tests/lower/pass_text.h"
#include "tests/support/helpers.h"

namespace kiln::test {
namespace {

TEST(ShrinkBuffers, KeepsWhatOneIterationUses) {
  expect_rewrite("shrink-buffers", R"(
    for i in range(4) {
      alloc t: float32[16]
      for j in range(4) { t[i * 4 + j] = x[j] }
      y[i] = t[i * 4 + 3]
    })",
                 R"(
    for i in range(4) {
      alloc t: float32[4]
      for j in range(4) { t[i * 4 + j - i * 4] = x[j] }
      y[i] = t[i * 4 + 3 - i * 4]
    })");
}

TEST(ShrinkBuffers, KeepsADimensionThatDataIndexes) {
  expect_unchanged("shrink-buffers", "alloc t: float32[16]  t[0] = 1.0  y[0] = t[int64(x[0])]");
}

TEST(FlattenBuffers, UsesAlignedStrides) {
  const Function flat = find_pass("flatten-buffers").run(function_with(R"(
    alloc t: float32[2, 4] align(0, 4, 1)
    for i in range(2) { t[i, 3] = w[i, 2] })"));
  EXPECT_EQ(to_string(flat), R"(func f(x: float32[16], w: float32[16]) -> (y: float32[16]) {
  alloc t: float32[10]
  for i in range(2) {
    t[i * 5 + 3] = w[i * 4 + 2]
  }
}
)");
}

TEST(FlattenBuffers, UsesAParametersStrides) {
  const Function flat = find_pass("flatten-buffers").run(parse_function(R"(
    func f(x: float32[4] strides(1) offset(2)) -> (y: float32[2, 4] strides(10, 1) offset(6)) {
      for i in range(2) { y[i, 3] = x[i] }
    })"));
  EXPECT_EQ(to_string(flat), R"(func f(x: float32[6]) -> (y: float32[20]) {
  for i in range(2) {
    y[6 + i * 10 + 3] = x[2 + i]
  }
}
)");
}

TEST(FlattenBuffers, NeedsIntrinsicsExpanded) {
  const Function function = function_with("evaluate call dot_64_f32(x[0], x[0], y[0])");
  EXPECT_THAT([&] { find_pass("flatten-buffers").run(function); }, FailsWith("run expand-intrinsics first"));
}

TEST(RollBuffers, NeedsIntrinsicsExpanded) {
  const Function function = function_with(R"(
    for i in range(4) {
      alloc t: float32[67] rolling
      for j in range(64) { t[i + j] = x[(i + j) % 16] }
      evaluate call dot_64_f32(t[i], t[i], y[i])
    })");
  EXPECT_THAT([&] { find_pass("roll-buffers").run(function); }, FailsWith("run expand-intrinsics first"));
}

TEST(ReuseBuffers, TakesADeadBufferThatIsLargeEnough) {
  expect_rewrite(
      "reuse-buffers",
      "alloc a: float32[8]  a[0] = x[0]  y[0] = a[0]  alloc b: float32[4]  b[1] = x[1]  y[1] = b[1]",
      "alloc a: float32[8]  a[0] = x[0]  y[0] = a[0]  a[1] = x[1]  y[1] = a[1]");
}

TEST(ReuseBuffers, LeavesOneThatIsLiveOrSmallOrFreed) {
  expect_unchanged("reuse-buffers",
                   "alloc a: float32[8]  a[0] = x[0]  alloc b: float32[8]  b[0] = x[1]  y[0] = a[0] + b[0]");
  expect_unchanged("reuse-buffers", "alloc a: float32[4]  a[0] = x[0]  alloc b: float32[8]  b[7] = x[1]");
  expect_unchanged("reuse-buffers", "alloc a: float32[8]  free a  alloc b: float32[8]  b[7] = x[1]");
}

TEST(DoubleBuffers, FillsOneIterationAhead) {
  expect_rewrite("double-buffers", "for i in range(16) { alloc t: float32[] double  t[] = x[i]  y[i] = t[] }",
                 R"(
    alloc t: float32[2]
    t[0] = x[0]
    for i in range(16) {
      if i + 1 < 16 { t[(i + 1) % 2] = x[i + 1] }
      y[i] = t[i % 2]
    })");
}

TEST(DoubleBuffers, AFillThatDependsOnTheLoopStaysInPlace) {
  expect_rewrite("double-buffers",
                 "for i in range(15) { alloc t: float32[] double  t[] = y[i]  y[i + 1] = t[] }",
                 "for i in range(15) { alloc t: float32[]  t[] = y[i]  y[i + 1] = t[] }");
}

TEST(RollBuffers, ComputesOnlyWhatIsNew) {
  expect_rewrite("roll-buffers", R"(
    for i in range(14) {
      alloc t: float32[16] rolling
      for j in range(3) { t[i + j] = x[i + j] }
      y[i] = t[i] + t[i + 2]
    })",
                 R"(
    alloc t: float32[3]
    for i in range(14) {
      for j in range(3) { if i <= 0 or i + 2 <= i + j { t[(i + j) % 3] = x[i + j] } }
      y[i] = t[i % 3] + t[(i + 2) % 3]
    })");
}

TEST(RollBuffers, AWindowWithGapsDoesNotRoll) {
  const std::string uses = "t[i] = x[i]  t[i + 2] = x[i + 2]  y[i] = t[i] + t[i + 2] }";
  expect_rewrite("roll-buffers", "for i in range(14) { alloc t: float32[16] rolling " + uses,
                 "for i in range(14) { alloc t: float32[16] " + uses);
}

TEST(CarriedBuffers, BecomePlainWhenTheirLoopGoes) {
  const std::string body = "{ alloc t: float32[] double  t[] = x[0]  y[0] = t[] }";
  const std::string plain = "alloc t: float32[]  t[] = x[0]  y[0] = t[]";
  expect_rewrite("simplify", "for i in range(1) " + body, plain);
  expect_rewrite("unroll", "unrolled for i in range(1) " + body, plain);
  expect_rewrite("eliminate-invariant-loops", "for i in range(4) " + body, plain);
}

}  // namespace
}  // namespace kiln::test
