// The passes that keep loops of open length as plain as fixed ones.
#include "tests/lower/pass_text.h"

namespace kiln::test {
namespace {

TEST(NameDigits, NamesWhatFusingAnOpenLoopLeaves) {
  expect_rewrite("name-digits", "for f in range(n * 4) { y[f % n] = w[f // n, 0] + x[f % n] }", R"(
    for f in range(n * 4) {
      let digit = f % n
      let digit_1 = f // n
      y[digit] = w[digit_1, 0] + x[digit]
    })");
  expect_unchanged("name-digits", "for f in range(16) { y[f] = w[f // 4, f % 4] }");
}

TEST(FillTiles, IdleRowsRepeatTheLastAndAreNotStored) {
  expect_rewrite("fill-tiles", R"(
    alloc sums: float32[4] local
    unrolled for r in range(4) { if r < n { sums[r] = x[r] } }
    unrolled for r in range(4) { if r < n { y[r] = sums[r] } })",
                 R"(
    alloc sums: float32[4] local
    let last = n - 1
    if last >= 0 { unrolled for r in range(4) { sums[r] = x[min(r, last)] } }
    unrolled for r in range(4) { if r <= last { y[r] = sums[r] } })");
}

TEST(FillTiles, LeavesATileWhoseIdleRowsAreRead) {
  expect_unchanged("fill-tiles", R"(
    alloc sums: float32[4] local
    sums[3] = 1.0
    unrolled for r in range(4) { if r < n { sums[r] = x[r] } }
    y[0] = sums[3])");
}

TEST(SinkLanes, AWideVectorBecomesALoopInsideItsSteps) {
  const std::string header = "dim n\nfunc f(x: float32[n, 128]) -> (y: float32[128]) ";
  const auto body_of = [](const Function& function) { return to_string(function.body); };
  const Function before = parse_function(
      header + "{ vector for i in range(128) { for k in range(n) { y[i] = y[i] + x[k, i] } } }");
  const Function after = parse_function(header + R"({
    for k in range(n) {
      for chunk in range(8) peel {
        evaluate prefetch(y[chunk * 16 + 256], 1)
        vector for i in range(16) { y[chunk * 16 + i] = y[chunk * 16 + i] + x[k, chunk * 16 + i] }
      }
    } })");
  EXPECT_EQ(body_of(find_pass("sink-lanes").run(before)), body_of(after));
}

}  // namespace
}  // namespace kiln::test
