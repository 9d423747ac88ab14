// What the index algebra must manage. That it never claims too much is for fuzz_test.cpp.
#include <gtest/gtest.h>

#include "arith/access.h"
#include "arith/inverse.h"
#include "arith/simplify.h"
#include "ir/expr_parser.h"
#include "ir/parser.h"
#include "ir/printer.h"

namespace kiln {
namespace {

/// n and m are at least 1; i < 8, j < 4, p < n and q < m; any is any integer.
class Algebra : public testing::Test {
 protected:
  Expr parse(std::string_view text) const {
    Lexer lexer(text, "test");
    ExprParser parser(lexer);
    for (const Expr& var : {n, m, i, j, p, q, any}) parser.define(var);
    parser.define(data);
    return parser.expr();
  }

  std::string simplified(std::string_view text) { return to_string(analyzer.simplify(parse(text))); }
  Proof prove(std::string_view text) { return analyzer.prove(parse(text)); }

  const Expr n = dim("n", 1);
  const Expr m = dim("m", 1);
  const Expr i = make_var("i");
  const Expr j = make_var("j");
  const Expr p = make_var("p");
  const Expr q = make_var("q");
  const Expr any = make_var("any");
  const Buffer data = make_buffer("data", DType::I64, {8});
  Analyzer analyzer{{{i, 8}, {j, 4}, {p, n}, {q, m}}};
};

TEST_F(Algebra, CollectsTerms) {
  EXPECT_EQ(simplified("j + (i + 1) * 4 - 4"), "i * 4 + j");
  EXPECT_EQ(simplified("(n + 1) * (n - 1) - n * n"), "-1");
  EXPECT_EQ(simplified("0 - i + 3"), "3 - i");
}

TEST_F(Algebra, TakesDigitsApart) {
  EXPECT_EQ(simplified("(i * 4 + j) // 4"), "i");
  EXPECT_EQ(simplified("(i * 4 + j) % 4"), "j");
  EXPECT_EQ(simplified("(i * 4 + j) // 8"), "i // 2");
  EXPECT_EQ(simplified("(p * m + q) // m"), "p");
  EXPECT_EQ(simplified("(p * m + q) % m"), "q");
  EXPECT_EQ(simplified("any // 4 // 2"), "any // 8");
  EXPECT_EQ(simplified("any % 8 % 4"), "any % 4");
}

TEST_F(Algebra, PutsDigitsTogether) {
  EXPECT_EQ(simplified("any // 4 * 4 + any % 4"), "any");
  EXPECT_EQ(simplified("any // n * n + any % n"), "any");
  EXPECT_EQ(simplified("any // 12 * 12 + any // 4 % 3 * 4 + any % 4"), "any");
}

TEST_F(Algebra, TruncationFloorsOnlyWhereNothingIsNegative) {
  EXPECT_EQ(simplified("i / 2"), "i // 2");
  EXPECT_EQ(simplified("any / 2"), "any / 2");
}

TEST_F(Algebra, SettlesChoices) {
  EXPECT_EQ(simplified("min(p, n - 1) + max(i, 0)"), "i + p");
  EXPECT_EQ(simplified("select(j < 4, i, any)"), "i");
  EXPECT_EQ(simplified("if_then_else(i < 4, i % 4, 0)"), "if_then_else(i < 4, i, 0)");
  EXPECT_EQ(simplified("i * 4 + j < 16"), "i < 4");
}

TEST_F(Algebra, Proves) {
  for (const char* truth :
       {"p * m + q < n * m", "(n + 3) // 4 * 4 >= n", "p // 2 < (n + 1) // 2", "any % n < n",
        "min(p * 4, n - 4) + j < n", "min(any, 2 * n - any) <= n", "i < 4 or i > 3"}) {
    EXPECT_EQ(prove(truth), Proof::Yes) << truth;
  }
  for (const char* falsehood : {"p >= n", "i * 4 + j == 32", "i < 2 and i > 2"}) {
    EXPECT_EQ(prove(falsehood), Proof::No) << falsehood;
  }
  for (const char* open : {"p < m", "i < 7", "any * any < 5"}) EXPECT_EQ(prove(open), Proof::Unknown) << open;
}

TEST_F(Algebra, ValuesFromMemoryMayOverflow) { EXPECT_EQ(prove("data[0] < data[0] + 1"), Proof::Unknown); }

TEST_F(Algebra, ForgetsAnAssumptionWithItsScope) {
  {
    const Analyzer::Scope scope(analyzer);
    analyzer.assume(parse("i * 4 + j < n"));
    EXPECT_EQ(prove("i * 4 < n"), Proof::Yes);
  }
  EXPECT_EQ(prove("i * 4 < n"), Proof::Unknown);
}

TEST_F(Algebra, AFactMayHoldTheSumWhoseRangeIsAsked) {
  analyzer.assume(parse("i <= (i + j) // 2"));
  EXPECT_EQ(analyzer.range(parse("i + j")).min, 0);
}

TEST_F(Algebra, InsideALoopNoFactorOfItsExtentIsZero) {
  const Expr size = dim("size");
  analyzer.bind(any, 0, size * (size + 2));
  EXPECT_EQ(analyzer.prove(any / size < size + 2), Proof::Yes);
}

TEST_F(Algebra, DividesPolynomials) {
  EXPECT_EQ(to_string(exact_quotient(parse("n * m * 768"), parse("n * 12")).value()), "m * 64");
  EXPECT_FALSE(exact_quotient(parse("n * 4 + 1"), 2));
  EXPECT_FALSE(exact_quotient(n, 0));
}

TEST_F(Algebra, BoundsAnIndexOverInnerLoops) {
  const Bounds bounds = bounds_of(parse("i * 2 - j + 1"), {{j, 0, 4}}, analyzer).value();
  EXPECT_EQ(to_string(bounds.min.expr()), "i * 2 - 2");
  EXPECT_EQ(to_string(bounds.max.expr()), "i * 2 + 1");
  EXPECT_EQ(bounds.width, 3);
  EXPECT_EQ(to_string(analyzer.simplify(holds_throughout(parse("i * 4 + j < 30"), {{j, 0, 4}}, analyzer))),
            "i < 7");
}

TEST_F(Algebra, SolvesOnlyWhatIsInjective) {
  const auto solved = [&](const char* index) { return solve({parse(index)}, {any}, {i, j}, analyzer); };
  const Substitution fused = solved("i * 4 + j");
  EXPECT_EQ(to_string({fused.at(i), fused.at(j)}), "[any // 4, any % 4]");
  EXPECT_TRUE(solved("i * 3 + j").empty());
  EXPECT_TRUE(solved("i // 2").empty());
}

TEST(Regions, EncloseEveryAccessThroughLetsAndBlocks) {
  const Function function = parse_function(R"(
    func f(x: float32[64, 8]) -> (y: float32[8]) {
      for i in range(8) {
        let row = i * 4
        for k in range(3) { block y(v: 64 = row + k) { y[i] = x[v, 5] + x[v + 2, int64(x[v, 5])] } }
      }
    })");
  const For& loop = *function.body.as<For>();
  Analyzer analyzer({{loop.var, loop.count}});
  const std::vector<Span> region = region_of(accesses_of(loop.body, function.inputs[0]), analyzer);
  EXPECT_EQ(to_string({region[0].min, region[0].extent, region[1].min, region[1].extent}),
            "[i * 4, 5, 0, 8]");
}

}  // namespace
}  // namespace kiln
