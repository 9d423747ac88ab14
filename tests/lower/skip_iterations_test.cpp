// skip-iterations, before and after.
#include "tests/lower/pass_text.h"

namespace kiln::test {
namespace {

constexpr std::string_view kWork = "alloc t: float32[]\n t[] = x[b] * 2.0\n part[b] = t[] + t[]";
constexpr std::string_view kGuardedSum = "for b in range(4) { y[b] = if_then_else(c[b], part[b], 0.0) }";

Function with_parts(std::string_view work, std::string_view after) {
  return parse_function(fmt::format(R"(
    func f(x: float32[4], c: bool[4]) -> (y: float32[4]) {{
      alloc part: float32[4]
      for b in range(4) {{ {} }}
      {}
    }})",
                                    work, after));
}

std::string skipped(const Function& function) {
  return to_string(find_pass("skip-iterations").run(function));
}

TEST(SkipIterations, SkipsWhatIsReadOnlyUnderAFlag) {
  const Function expected = with_parts(fmt::format("if c[b] {{ {} }}", kWork), kGuardedSum);
  EXPECT_EQ(skipped(with_parts(kWork, kGuardedSum)), to_string(expected));
}

TEST(SkipIterations, KeepsWhatAnythingElseReads) {
  for (const std::string& after : {
           fmt::format("{}\n y[0] = part[1]", kGuardedSum),
           std::string("for b in range(4) { y[b] = if_then_else(c[b], part[3 - b], 0.0) }"),
           std::string("for b in range(4) { y[b] = if_then_else(c[b], part[b], part[b] * 2.0) }"),
       }) {
    const Function function = with_parts(kWork, after);
    EXPECT_EQ(skipped(function), to_string(function));
  }
}

TEST(SkipIterations, KeepsAnIterationWithOtherEffects) {
  for (const std::string_view more : {"y[b] = t[]", "if b > 0 { part[b] = part[b - 1] }"}) {
    const Function function = with_parts(fmt::format("{}\n {}", kWork, more), kGuardedSum);
    EXPECT_EQ(skipped(function), to_string(function));
  }
}

}  // namespace
}  // namespace kiln::test
