#include "ir/interpreter.h"

#include "ir/parser.h"
#include "ir/printer.h"
#include "tests/ir/oracle.h"
#include "tests/support/helpers.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;

/// Runs the body with x = [1, 2, 3, 4], and gives y.
std::vector<double> run(const std::string& body, Checks checks = Checks::Strict) {
  const Function function = parse_function("func f(x: int32[4]) -> (y: int32[4]) { " + body + " }");
  return numbers_in(interpret(function, {array_of(DType::I32, {4}, {1, 2, 3, 4})}, checks)[0]);
}

/// Runs the body once y is a copy of x.
auto running(const std::string& body) {
  return [=] { run("for i in range(4) { y[i] = x[i] } " + body); };
}

TEST(Interpreter, RejectsAccessesOutOfBounds) {
  EXPECT_THAT(running("y[0] = x[4]"), FailsWith("x[4] is out of bounds: the shape is [4]"));
  EXPECT_THAT(running("y[-1] = 0"), FailsWith("y[-1] is out of bounds"));
  EXPECT_THAT(running("alloc t: int32[2, 2]  t[0, 2] = 0"), FailsWith("t[0, 2] is out of bounds"));
  EXPECT_THAT(running("block b(v: 2 = 2) { }"), FailsWith("the iterator 'v' of block 'b' is out of bounds"));
  EXPECT_THAT(running("alloc t: int32[] when x[0] < 0  t[] = 0"),
              FailsWith("'t' is used where it is not allocated"));
}

TEST(Interpreter, EvaluatesOnlyWhatGuardsAllow) {
  EXPECT_THAT(run("for i in range(4) { y[i] = if_then_else(i < 3, x[i + 1], 0) }"), ElementsAre(2, 3, 4, 0));
  EXPECT_THAT(run("y[ramp(0, 1, 8)] = x[ramp(3, -1, 8)] when ramp(0, 1, 8) < 4"), ElementsAre(4, 3, 2, 1));
  EXPECT_NO_THROW(running("evaluate prefetch(x[100], 1)")());
  EXPECT_THAT(running("for i in range(4) { y[i] = select(i < 3, x[i + 1], 0) }"),
              FailsWith("x[4] is out of bounds"));
}

TEST(Interpreter, ReadsEveryLaneBeforeWritingAny) {
  EXPECT_THAT(run("y[ramp(0, 1, 4)] = x[ramp(0, 1, 4)]  y[ramp(1, 1, 3)] = y[ramp(0, 1, 3)]"),
              ElementsAre(1, 1, 2, 3));
}

TEST(Interpreter, StrictChecksRejectUnwrittenMemory) {
  EXPECT_THAT(run("y[1] = y[0] + 1", Checks::Bounds), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT([] { run("y[1] = y[0] + 1"); }, FailsWith("y[0] is read before anything has written it"));
  EXPECT_THAT([] { run("y[0] = 1"); }, FailsWith("element 1 of the output 'y' is never written"));
  EXPECT_THAT(running("for i in range(2) { alloc t: int32[]  if i == 0 { t[] = 1 }  y[i] = t[] }"),
              FailsWith("t[] is read before"));
}

TEST(Interpreter, StrictChecksRejectConflictingIterations) {
  for (const std::string kind : {"parallel", "vector", "bound(blockIdx.x)", "bound(threadIdx.x)"}) {
    for (const char* body :
         {"y[0] = 1", "y[i + 1] = y[i]", "y[i] = y[i + 1]", "if y[0] < 9 and i == 2 { y[0] = 1 }"}) {
      EXPECT_THAT(running(kind + " for i in range(3) { " + body + " }"), FailsWith("loop 'i' conflict"))
          << body;
    }
    EXPECT_NO_THROW(
        running(kind + " for i in range(3) { alloc t: int32[]  t[] = y[3]  y[i] = y[i] + t[] }")());
  }
  EXPECT_THAT(running("parallel for i in range(2) { parallel for j in range(2) { y[j] = 1 } }"),
              FailsWith("loop 'i' conflict"));
  EXPECT_NO_THROW(running("for i in range(2) { parallel for j in range(2) { y[i + j] = 1 } }")());
}

TEST(Interpreter, OnlyThreadsMayShareAReduction) {
  const std::string sum = " for k in range(4) { reduce sum y[0] with x[k] }";
  EXPECT_NO_THROW(running("bound(threadIdx.x)" + sum)());
  EXPECT_THAT(running("parallel" + sum), FailsWith("the parallel loop 'k' conflict"));
}

TEST(Interpreter, AnInitRunsEvenWithNoSteps) {
  EXPECT_THAT(run(R"(
    for k in range(0) { for i in range(4) {
      block y(vi: 4 = i, reduce vk: 0 = k) { init { y[vi] = 1 } reduce prod y[vi] with x[vk] } } })"),
              ElementsAre(1, 1, 1, 1));
}

TEST(Interpreter, ChecksItsInputs) {
  const Function function = parse_function("dim n from 2 to 3  func f(x: int32[n, 2]) -> () { }");
  const auto given = [&](const std::vector<Array>& inputs) { return [=] { interpret(function, inputs); }; };
  EXPECT_THAT(given({}), FailsWith("'f' takes 1 inputs, but is given 0"));
  EXPECT_THAT(given({Array(DType::I32, {4, 2})}), FailsWith("'n' is 4, outside its range of 2 to 3"));
  EXPECT_THAT(given({Array(DType::F32, {2, 2})}), FailsWith("must be int32[n, 2], not float32[2, 2]"));
}

/// Constant folding and the interpreter share one definition of each opcode.
std::string value_of(const std::string& text) {
  return to_string(parse_function("func f() -> () { let a = " + text + " }").body.as<Let>()->value);
}

TEST(Scalars, DivisionIsTotal) {
  EXPECT_EQ(value_of("-7 // 2"), "-4");
  EXPECT_EQ(value_of("-7 % 2"), "1");
  EXPECT_EQ(value_of("7 % -2"), "-1");
  EXPECT_EQ(value_of("-7 / 2"), "-3");
  EXPECT_EQ(value_of("rem(-7, 2)"), "-1");
  EXPECT_EQ(value_of("7 // 0 + 7 / 0"), "0");
  EXPECT_EQ(value_of("7 % 0 + rem(7, 0)"), "14");
  EXPECT_EQ(value_of("-9223372036854775808 / -1"), "-9223372036854775808");
  EXPECT_EQ(value_of("1.0 / -0.0"), "-inf");
}

TEST(Scalars, IntegersWrap) {
  EXPECT_EQ(value_of("int8(127) + 1"), "int8(-128)");
  EXPECT_EQ(value_of("uint8(0) - 1"), "uint8(255)");
  EXPECT_EQ(value_of("int32(1) << 33"), "int32(2)");
  EXPECT_EQ(value_of("int8(-128) >> 7"), "int8(-1)");
  EXPECT_EQ(value_of("uint64(0) - 1 > 5"), "true");
}

TEST(Scalars, FloatsSaturateToIntegers) {
  EXPECT_EQ(value_of("int8(300.0)"), "int8(127)");
  EXPECT_EQ(value_of("int8(-1.9)"), "int8(-1)");
  EXPECT_EQ(value_of("uint8(-5.0)"), "uint8(0)");
  EXPECT_EQ(value_of("int32(nan)"), "int32(0)");
  EXPECT_EQ(value_of("int64(inf)"), "9223372036854775807");
  EXPECT_EQ(value_of("bool(nan)"), "true");
}

TEST(Scalars, NanSpreadsThroughMinAndMax) {
  for (const char* text : {"min(nan, 1.0)", "min(1.0, nan)", "max(nan, 1.0)", "max(1.0, nan)"}) {
    EXPECT_EQ(value_of(text), "nan");
  }
}

TEST(Scalars, HalvesRoundToEven) {
  EXPECT_EQ(value_of("round(2.5) + round(3.5)"), "6.0");
  EXPECT_EQ(value_of("float16(2048.0) + 1.0"), "float16(2048.0)");
  EXPECT_EQ(value_of("float16(2050.0) + 1.0"), "float16(2052.0)");
  EXPECT_EQ(value_of("float16(65519.0)"), "float16(65504.0)");
  EXPECT_EQ(value_of("float16(65520.0)"), "float16(inf)");
  EXPECT_EQ(value_of("bitcast(float16(6e-8), uint16)"), "uint16(1)");
  EXPECT_EQ(value_of("bitcast(float16(-2.0), uint16)"), "uint16(49152)");
}

TEST(Scalars, EveryHalfSurvivesWidening) {
  for (int64_t bits = 0; bits < 65536; ++bits) {
    const Scalar half = reinterpret({bits}, DType::U16, DType::F16);
    const Scalar back = convert(convert(half, DType::F16, DType::F32), DType::F32, DType::F16);
    ASSERT_TRUE(std::isnan(half.real()) || reinterpret(back, DType::F16, DType::U16).bits == bits) << bits;
  }
}

}  // namespace
}  // namespace kiln::test
