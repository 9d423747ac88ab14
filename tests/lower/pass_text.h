// Passes on IR text. A test gives only the body of a function, whose parameters are always the same.
#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "ir/parser.h"
#include "ir/printer.h"
#include "lower/pipeline.h"

namespace kiln::test {

inline Function function_with(std::string_view body) {
  return parse_function(
      fmt::format("dim n\nfunc f(x: float32[16], w: float32[4, 4]) -> (y: float32[16]) {{ {} }}", body));
}

inline void expect_rewrite(std::string_view pass, std::string_view before, std::string_view after) {
  EXPECT_EQ(to_string(find_pass(pass).run(function_with(before)).body), to_string(function_with(after).body));
}

inline void expect_unchanged(std::string_view pass, std::string_view body) {
  expect_rewrite(pass, body, body);
}

}  // namespace kiln::test
