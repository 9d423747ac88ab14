// skip-unread, before and after.
#include "tests/lower/pass_text.h"

namespace kiln::test {
namespace {

Function with_flags(std::string_view body) {
  return parse_function(fmt::format("func f(x: float32[16], c: bool[4]) -> (y: float32[16]) {{ {} }}", body));
}

void expect_skipped(std::string_view before, std::string_view after) {
  const Function result = find_pass("simplify").run(find_pass("skip-unread").run(with_flags(before)));
  EXPECT_EQ(to_string(result), to_string(find_pass("simplify").run(with_flags(after))));
}

TEST(SkipUnread, ComputesOnlyTheSideThatIsTaken) {
  expect_skipped(R"(
    for t in range(4) {
      alloc a: float32[]
      a[] = x[t] * 2.0
      alloc b: float32[]
      b[] = x[t] * 3.0
      for i in range(4) { y[t * 4 + i] = if_then_else(c[(t * 4 + i) // 4], a[], b[]) }
    })",
                 R"(
    for t in range(4) {
      if c[t] {
        alloc a: float32[]
        a[] = x[t] * 2.0
        for i in range(4) { y[t * 4 + i] = a[] }
      } else {
        alloc b: float32[]
        b[] = x[t] * 3.0
        for i in range(4) { y[t * 4 + i] = b[] }
      }
    })");
}

TEST(SkipUnread, ReadsNoFlagThatAGuardKeptInBounds) {
  expect_skipped(R"(
    for t in range(5) {
      alloc a: float32[]
      a[] = x[t]
      if t < 4 { y[t] = if_then_else(c[t], a[], 0.0) }
    })",
                 R"(
    for t in range(5) {
      if if_then_else(t < 4, c[t], false) {
        alloc a: float32[]
        a[] = x[t]
        if t < 4 { y[t] = a[] }
      } else {
        if t < 4 { y[t] = 0.0 }
      }
    })");
}

TEST(SkipUnread, LeavesAFlagThatChangesWhileTheBufferLives) {
  constexpr std::string_view kBody = R"(
    alloc a: float32[]
    a[] = x[0]
    for i in range(4) { y[i] = if_then_else(c[i], a[], 0.0) })";
  expect_skipped(kBody, kBody);
}

}  // namespace
}  // namespace kiln::test
