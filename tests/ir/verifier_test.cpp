// The verifier's rules. The parser runs it, so most faults can be written as text.
#include "ir/verifier.h"

#include "ir/parser.h"
#include "ir/printer.h"
#include "tests/support/helpers.h"

namespace kiln {
namespace {

using test::FailsWith;
using testing::HasSubstr;

Function with_body(std::string_view body) {
  return parse_function(fmt::format("dim n\nfunc f(x: float32[8]) -> (y: float32[8]) {{\n{}\n}}", body),
                        "f.kir");
}

auto verifying(std::string_view body) {
  return [=] { with_body(body); };
}

/// For faults that no text can hold.
std::string fault_of(const Stmt& body) {
  const auto fault = find_fault({"f", {}, {}, body});
  return fault ? fault->message() : "none";
}

TEST(Verifier, Let) {
  EXPECT_NO_THROW(with_body("let a: int32  let b: int32 = 1"));
  EXPECT_THAT(verifying("let a: int32 = x[0]"),
              FailsWith("'let a: int32 = x[0]': the value is float32, not int32"));
  const Expr a = make_var("a");
  EXPECT_EQ(fault_of(sequence({If{true, Let{a, 1}}, Evaluate{a}})),
            "'evaluate a': 'a' is used outside its scope");
  EXPECT_EQ(fault_of(Let{a, a + 1}), "'let a = a + 1': 'a' is used outside its scope");
  EXPECT_EQ(fault_of(sequence({Let{a, 1}, Let{a, 2}})), "'let a = 2': 'a' is already defined");
}

TEST(Verifier, Store) {
  EXPECT_THAT(verifying("x[0] = 1.0"), FailsWith("'x[0] = 1.0': 'x' is an input"));
  EXPECT_THAT(verifying("y[0, 1] = 1.0"), FailsWith("'y[0, 1] = 1.0': 'y' has 1 dimensions, but is given 2"));
  EXPECT_THAT(verifying("y[0.5] = 1.0"), FailsWith("'y[0.5] = 1.0': an index is float32"));
  EXPECT_THAT(verifying("y[0] = n"), FailsWith("'y[0] = n': the value is int64, not float32"));
  EXPECT_THAT(verifying("y[ramp(0, 1, 4)] = 1.0"), FailsWith("the value is float32, not float32x4"));
  EXPECT_THAT(verifying("y[ramp(0, 1, 4)] = x[ramp(0, 1, 4)] when n < 2"), FailsWith("the mask is bool"));
  EXPECT_EQ(fault_of(Store{make_buffer("t", DType::I64, {}), {}, 1}),
            "'t[] = 1': 't' is not allocated here, or has been freed");
}

TEST(Verifier, Reduce) {
  EXPECT_THAT(verifying("reduce sum y[0] with x[0], x[1]"),
              FailsWith("with x[0], x[1]': the reducer takes 1 values"));
  EXPECT_THAT(verifying("reduce custom(0)(a, b -> a + b) y[0] with x[0]"),
              FailsWith("takes int64, not float32"));
}

TEST(Verifier, AllocAndFree) {
  EXPECT_NO_THROW(with_body("alloc t: float32[65536, 32768] when n < 4  free t"));
  EXPECT_THAT(verifying("alloc t: int8[1] when n"),
              FailsWith("'alloc t: int8[1] when n': the condition is int64"));
  EXPECT_THAT(verifying("alloc t: int8[2.0]"),
              FailsWith("'alloc t: int8[2.0]': an extent of 't' is float32"));
  EXPECT_THAT(verifying("alloc t: int8[-1]"), FailsWith("an extent of 't' is negative"));
  EXPECT_THAT(verifying("alloc t: int8[4294967296, 4294967296]"),
              FailsWith("the size of 't' does not fit 64 bits"));
  EXPECT_THAT(verifying("for i in range(2) { alloc t: int8[i] }"),
              FailsWith("more than constants and symbolic"));
  EXPECT_THAT(verifying("alloc t: int8[2, 2] align(1, 4, 0)"), FailsWith("cannot have the stride of axis 1"));
  EXPECT_THAT(verifying("alloc t: float32[]  free t  y[0] = t[]"),
              FailsWith("'y[0] = t[]': 't' is not allocated here"));
  EXPECT_THAT(verifying("alloc t: float32[]  free t  free t"),
              FailsWith("f.kir:3:29: 'free t': 't' is not allocated"));
  EXPECT_THAT(verifying("alloc t: float32[]  if n < 2 { free t }"),
              FailsWith("'free t': 't' was not allocated in this"));
  EXPECT_THAT(verifying("free y"), FailsWith("'free y': 'y' was not allocated in this scope"));
}

TEST(Verifier, If) {
  EXPECT_NO_THROW(with_body("if n < 2 { y[0] = 1.0 } else { }"));
  EXPECT_THAT(verifying("if n { }"), FailsWith("'if n': the condition is int64, not bool"));
  EXPECT_THAT(verifying("if ramp(0, 1, 4) < n { }"), FailsWith("the condition is boolx4"));
}

TEST(Verifier, For) {
  EXPECT_EQ(with_body("for i in range(int32(4)) from n { }").body.as<For>()->var->type, kIndex);
  EXPECT_THAT(verifying("for i in range(2.0) { }"), FailsWith("must all be int64 or all be int32"));
  EXPECT_THAT(verifying("vector for i in range(n) { }"),
              FailsWith("'vector for i in range(n)': a vector loop needs"));
  EXPECT_THAT(verifying("unrolled for i in range(n) { }"),
              FailsWith("an unrolled loop needs a constant count"));
  EXPECT_THAT(verifying("bound for i in range(4) { }"),
              FailsWith("'bound for i in range(4)': a bound loop, and no other"));
  EXPECT_THAT(verifying("parallel(blockIdx.x) for i in range(4) { }"), FailsWith("names a thread axis"));
  EXPECT_THAT(fault_of(For{make_var("i", {DType::I32}), 0, 4}),
              HasSubstr("'for i in range(4)': the variable, start"));
}

TEST(Verifier, Block) {
  EXPECT_THAT(verifying("block ``() { }"), FailsWith("a block needs a name"));
  EXPECT_THAT(verifying("block b(i: 4) { }"),
              FailsWith("'block b(i: 4)': there are 1 iterators, but 0 bindings"));
  EXPECT_THAT(verifying("block b(i: 4 = 0.5) { }"), FailsWith("an extent or a binding is float32"));
  EXPECT_THAT(verifying("block b() when 2 { }"), FailsWith("the condition is int64"));
  EXPECT_THAT(verifying("block b(reduce k: 4 = 0) { init { y[k] = 0.0 } }"),
              FailsWith("'k' is used outside its scope"));
}

TEST(Verifier, Evaluate) {
  EXPECT_EQ(fault_of(Evaluate{}), "'evaluate': there is no expression");
  EXPECT_THAT(verifying("let a = barrier()"), FailsWith("'let a = barrier()': 'barrier' has no value"));
  EXPECT_THAT(verifying("evaluate call dot_64_f32(x[0], y[0])"),
              FailsWith("do not name a tile for each parameter"));
  EXPECT_THAT(verifying("evaluate call dot_64_f32(y[0], y[0], x[0])"), FailsWith("'x' is an input"));
}

TEST(Verifier, LooksAllTheWayDown) {
  EXPECT_THAT(verifying("for i in range(2) { if i < 1 { } else { block b() {\n  y[i] = i } } }"),
              FailsWith("f.kir:4:3: 'y[i] = i': the value is int64"));
}

std::string gpu_fault_of(std::string_view body) {
  const auto fault = find_gpu_fault(with_body(body), {.max_threads = 64, .shared_bytes = 1024});
  return fault ? fault->message() : "none";
}

/// The body under eight threads, `t`, of one of four groups, `g`.
std::string kernel(const std::string& body) {
  return "bound(blockIdx.x) for g in range(4) { bound(threadIdx.x) for t in range(8) { " + body + " } }";
}

TEST(GpuVerifier, EveryBlockIsUnderBoundLoops) {
  EXPECT_EQ(gpu_fault_of(kernel("block b() { y[t] = 0.0 }")), "none");
  EXPECT_THAT(gpu_fault_of("for i in range(8) { block b() { y[i] = 0.0 } }"),
              HasSubstr("'block b()': it is not under"));
}

TEST(GpuVerifier, ThreadsFitTheTarget) {
  EXPECT_EQ(gpu_fault_of(kernel("bound(threadIdx.y) for u in range(8) { }")), "none");
  EXPECT_EQ(
      gpu_fault_of(kernel("bound(threadIdx.y) for u in range(9) { }")),
      "'bound(threadIdx.y) for u in range(9)': a group would have 72 threads, but the target allows 64");
  EXPECT_THAT(gpu_fault_of(kernel("bound(threadIdx.y) for u in range(n) { }")),
              HasSubstr("must be constant"));
}

TEST(GpuVerifier, SharedMemoryFitsTheTargetInEachLaunch) {
  const std::string most = "alloc a: float32[200] shared ";
  EXPECT_EQ(gpu_fault_of(kernel(most) + kernel(most)), "none");
  EXPECT_EQ(gpu_fault_of(kernel(most + "alloc b: float32[57] shared")),
            "'alloc b: float32[57] shared': shared memory would be 1040 bytes, but the target allows 1024");
  EXPECT_THAT(gpu_fault_of(kernel("alloc a: float32[n] shared")), HasSubstr("must be constant"));
}

TEST(GpuVerifier, EveryThreadReachesEachBarrier) {
  EXPECT_EQ(gpu_fault_of(kernel("if g < 2 { for k in range(n) { evaluate barrier() } }")), "none");
  for (const std::string divergence :
       {"if t < 2", "let u = t + 1  if u < 2", "for k in range(t)", "block b() when t < 2"}) {
    EXPECT_EQ(gpu_fault_of(kernel(divergence + "{ evaluate barrier() }")),
              "'evaluate barrier()': only some threads of a group reach this barrier");
  }
}

}  // namespace
}  // namespace kiln
