// The pass that forms dots, and what a dot means to the interpreter and to each machine.
#include "kiln/compile.h"
#include "tests/lower/checked_passes.h"
#include "tests/lower/pass_text.h"
#include "tests/support/helpers.h"

namespace kiln::test {
namespace {

Function product(std::string_view left, std::string_view right, std::string_view sums, int depth,
                 int columns) {
  return parse_function(fmt::format(R"(
    func f(x: {2}[{3}], w: {2}[{4}, {3}]) -> (y: {2}[{4}]) {{
      for n in range({4}) {{ y[n] = {2}(1) }}
      vector for n in range(16) {{
        if n < {4} {{ for j in range({3}) {{ reduce sum y[n] with {2}({0}(x[j])) * {2}({1}(w[n, j])) }} }}
      }}
    }})",
                                    left, right, sums, depth, columns));
}

bool has_dot(const Function& function) {
  return to_string(lower_for_cpu(function)).find("dot(") != std::string::npos;
}

TEST(FormDots, KeepsWhatAProductComputes) {
  Random random(0);
  for (const auto& [left, right, sums] :
       {std::array{"uint8", "int8", "int32"}, std::array{"int16", "uint8", "int32"},
        std::array{"int4", "uint4", "int32"}, std::array{"bfloat16", "bfloat16", "float32"}}) {
    for (const int depth : {2, 3, 4}) {
      for (const int columns : {16, 11}) {
        const Function function = product(left, right, sums, depth, columns);
        EXPECT_TRUE(has_dot(function)) << to_string(function);
        check_pipeline(function, Oracle(function, random));
      }
    }
  }
}

TEST(FormDots, LeavesWideFactorsAndLongSums) {
  EXPECT_FALSE(has_dot(product("float16", "float16", "float32", 2, 16)));
  EXPECT_FALSE(has_dot(product("int32", "int8", "int32", 4, 16)));
  EXPECT_FALSE(has_dot(product("uint8", "int8", "int32", 5, 16)));
}

TEST(FormDots, ADotNeedsAsManyFactorsForEachSum) {
  EXPECT_THAT(
      [] {
        function_with("let d = dot(broadcast(int8(1), 4), broadcast(int8(1), 6), broadcast(int32(0), 2))");
      },
      FailsWith("'dot' takes n factors, n more for each sum"));
}

}  // namespace
}  // namespace kiln::test
