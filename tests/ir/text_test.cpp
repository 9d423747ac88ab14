// IR text: the printer and the parser.
#include "ir/parser.h"
#include "ir/printer.h"
#include "tests/ir/fuzzing.h"
#include "tests/ir/oracle.h"
#include "tests/support/helpers.h"

namespace kiln::test {
namespace {

constexpr std::string_view kEverything = R"(dim n from 1 to 64
func main(x: float32[n, 8], `in put`: int8[]) -> (y: float32[n], at: int64[n] strides(2) offset(n + 1)) {
  alloc t: float16[2, 8] shared align(0, 8, 1) double when n < 9
  let later: int32x4
  parallel for i in range(n) peel {
    bound(threadIdx.x) for k in range(8) {
      block best(vi: n = i, reduce vk: 8 = k) when k < 7 {
        init {
          y[vi] = -inf
          at[vi] = 0
        }
        reduce custom(-inf, 0)(a0, a1, b0, b1 -> max(a0, b0), select(a0 < b0, b1, a1)) y, at[vi] with x[vi, vk], vk
      }
    }
  }
  unrolled for i in range(int32(2)) from int32(1) {
    if n % 2 == 0 and (n < 4 or not(x[0, 0] < nan)) {
      t[0, ramp(0, 2, 4)] = broadcast(float16(0.5), 4) when ramp(0, 1, 4) < broadcast(n, 4)
    } else {
      evaluate prefetch(x[i, 0], 2)
    }
  }
  vector for i in range(4) {
    let bits = bitcast(x[0, i] / (1e-10 - x[0, 0]), int32) >> int32(`in put`[])
  }
  reduce prod y[0] with fma(x[0, 0], -0.0, neg(x[0, 1]))
  evaluate call dot_64_f32(x[0, 0], x[0, 0], y[0])
  evaluate barrier()
  free t
}
)";

std::string reprinted(std::string_view text) { return to_string(parse_function(text)); }

std::string replaced(std::string_view text, char old, std::string_view with) {
  std::string result;
  for (const char c : text) result += c == old ? with : std::string_view(&c, 1);
  return result;
}

auto parsing(const std::string& text) {
  return [=] { parse_function(text, "f.kir"); };
}

auto parsing_body(const std::string& body) {
  return parsing("func f(x: float32[8]) -> (y: float32[8]) {\n" + body + "\n}");
}

TEST(Text, EveryConstructPrintsAsItWasWritten) { EXPECT_EQ(reprinted(kEverything), kEverything); }

TEST(Text, LineEndsMarksAndCommentsMakeNoDifference) {
  EXPECT_EQ(reprinted(replaced(kEverything, '\n', "\r\n")), kEverything);
  EXPECT_EQ(reprinted(replaced(kEverything, '\n', "\t# note { `\r\t")), kEverything);
  EXPECT_EQ(reprinted("\xEF\xBB\xBF" + std::string(kEverything)), kEverything);
  EXPECT_THAT(parsing("\xEF\xBB\xBF"
                      "func f() -> () {\r\n\r\n\t?"),
              FailsWith("f.kir:3:2: unexpected character '?'"));
  EXPECT_THAT(parsing("\xFF\xFE"), FailsWith("save it as UTF-8"));
}

TEST(Text, AnyNameSurvives) {
  const std::vector<std::string> names = {"for", "inf",    "min",    "float32", "in",    "range",
                                          "x",   "x",      "x_1",    "/a.0",    "größe", "1",
                                          "",    "a`b\\c", "a\r\nb", {"\0", 1}, "sum",   "#"};
  Function function{.name = "func"};
  std::vector<Stmt> body;
  for (const std::string& name : names) {
    const Buffer& output = function.outputs.emplace_back(make_buffer(name, DType::I64, {dim(name)}));
    const Expr var = make_var(name);
    body.push_back(loop_nest({{var, 2}}, Store{output, {var}, output(var) + var}));
  }
  EXPECT_NO_THROW(check_well_formed(function.with_body(sequence(body))));
}

TEST(Text, ConstantsKeepEveryBit) {
  const auto round_trip = [](const Expr& value) {
    const Function function{"f", {}, {}, Let{make_var("c", value->type), value}};
    return parse_function(to_string(function)).body.as<Let>()->value;
  };
  for_each_seed(2000, [&](Random& random) {
    const auto dtype = static_cast<DType>(random.between(0, static_cast<int>(DType::F64)));
    const auto bits = static_cast<int64_t>(random.below(SIZE_MAX));
    const Scalar any = read_scalar(dtype, reinterpret_cast<const std::byte*>(&bits));
    const Expr value = make_const(dtype, random.pick({any, any, lowest_value(dtype), highest_value(dtype)}));
    const bool is_nan = is_float(dtype) && std::isnan(value->value().real());
    if (!is_nan && !equal(round_trip(value), value)) fail("{} changes", to_string(value));
  });
}

TEST(Text, OperatorsBindAsInPython) {
  const auto value_of = [](const std::string& text) {
    return to_string(parse_function("func f() -> () { let a = " + text + " }").body.as<Let>()->value);
  };
  EXPECT_EQ(value_of("1 + 2 * 3 << 1"), "14");
  EXPECT_EQ(value_of("10 - 3 - 2"), "5");
  EXPECT_EQ(value_of("-7 // 2"), "-4");
  EXPECT_EQ(value_of("2 > 1 or 1 >= 2 and false"), "true");
}

TEST(Text, StructuralKeysIgnoreNamesAlone) {
  const auto key = [](const char* text) { return structural_key(parse_function(text)); };
  const std::string copy = key("func f(a: int8[], b: int8[]) -> (c: int8[]) { c[] = a[] }");
  EXPECT_EQ(key("func g(p: int8[], q: int8[]) -> (r: int8[]) { r[] = p[] }"), copy);
  EXPECT_NE(key("func f(a: int8[], b: int8[]) -> (c: int8[]) { c[] = b[] }"), copy);
}

TEST(ParseErrors, GiveLineAndColumn) {
  EXPECT_THAT(parsing(""), FailsWith("f.kir:1:1: expected 'func', but found the end of the text"));
  EXPECT_THAT(parsing("func f(x: float[8]) -> () {}"), FailsWith("f.kir:1:11: "));
  EXPECT_THAT(parsing("dim n from 4 to 2"),
              FailsWith("f.kir:1:5: the dimension 'n' cannot range from 4 to 2"));
  EXPECT_THAT(parsing_body("y[0] = z[0]"), FailsWith("f.kir:2:8: 'z' is not defined here"));
  EXPECT_THAT(parsing_body("y[0] = x[0] +"), FailsWith("f.kir:3:1: expected an expression, but found '}'"));
  EXPECT_THAT(parsing_body("y[0] = x[0] + int32(1)"),
              FailsWith("f.kir:2:13: 'add' is given float32 and int32"));
  EXPECT_THAT(parsing_body("y[0] = cosh(x[0])"), FailsWith("f.kir:2:8: there is no function 'cosh'"));
  EXPECT_THAT(parsing_body("y[99999999999999999999] = 0"),
              FailsWith("f.kir:2:3: 99999999999999999999 does not fit"));
  EXPECT_THAT(parsing_body("let `é` = 1 let `b = 2"),
              FailsWith("f.kir:2:17: this name has no closing backtick"));
  EXPECT_THAT(parsing_body("for i in range(2) { } y[i] = 0"),
              FailsWith("f.kir:2:25: 'i' is not defined here"));
  EXPECT_THAT(parsing_body("bound(lane.x) for i in range(2) { }"),
              FailsWith("f.kir:2:7: 'lane.x' is not a thread axis"));
  EXPECT_THAT(parsing_body("evaluate call nothing()"),
              FailsWith("f.kir:2:15: there is no intrinsic 'nothing'"));
}

TEST(ParseErrors, DeepNestingIsNoCrash) {
  EXPECT_THAT(parsing_body("y[0] = " + std::string(100'000, '(')), FailsWith("nested too deeply"));
}

TEST(ParseErrors, DamagedTextParsesOrIsLocated) {
  for_each_seed(3000, [](Random& random) {
    std::string text(kEverything);
    const std::string graft = text.substr(random.below(text.size()), random.below(12));
    text.replace(random.below(text.size()), random.below(12), graft);
    try {
      parse_functions(text, "f.kir");
    } catch (const Error& error) {
      if (typeid(error) != typeid(Error) || !std::string_view(error.what()).starts_with("f.kir:")) throw;
    }
  });
}

}  // namespace
}  // namespace kiln::test
