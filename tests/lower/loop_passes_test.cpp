// The passes that reshape statements and loops, before and after.
#include "kiln/schedule.h"
#include "tests/lower/pass_text.h"
#include "tests/support/helpers.h"

namespace kiln::test {
namespace {

TEST(Pipeline, AnUnknownPassListsTheOthers) {
  EXPECT_THAT([] { find_pass("inline"); }, FailsWith("lower-blocks, "));
}

TEST(ExpandIntrinsics, ActsOnTheTilesOfTheCall) {
  const std::string tiles = "func f(a: float32[2]) -> (b: float32[2]) ";
  register_intrinsic("copy_pair", tiles + "{ for i in range(2) { block b(v: 2 = i) { b[v] = a[v] } } }",
                     tiles + "{ b[1] = a[1]  b[0] = a[0] }");
  expect_rewrite("expand-intrinsics", "evaluate call copy_pair(w[3, 2], y[8])",
                 "y[9] = w[3, 3]  y[8] = w[3, 2]");
  expect_rewrite("expand-intrinsics", "evaluate call copy_pair(x[int32(2)], y[0])",
                 "y[1] = x[3]  y[0] = x[2]");
}

TEST(LowerBlocks, PutsTheInitBeforeTheOutermostReductionLoop) {
  expect_rewrite("lower-blocks", R"(
    for k in range(4) {
      for i in range(4) {
        block y(vi: 3 = i, reduce vk: 4 = k) when i < 3 {
          init { y[vi] = 0.0 }
          reduce sum y[vi] with w[vi, vk] * x[vk]
        }
      }
    })",
                 R"(
    for i in range(4) { if i < 3 { y[i] = 0.0 } }
    for k in range(4) {
      for i in range(4) { if i < 3 { y[i] = fma(w[i, k], x[k], y[i]) } }
    })");
}

TEST(LowerBlocks, ReadsATupleWholeBeforeWritingIt) {
  expect_rewrite("lower-blocks", R"(
    alloc z: float32[16]
    reduce custom(0.0, 0.0)(a, b, c, d -> max(a, c), a + b + c + d) y, z[0] with x[0], x[1])",
                 R"(
    alloc z: float32[16]
    let t = y[0]  let t_1 = z[0]  let t_2 = x[0]  let t_3 = x[1]
    y[0] = max(t, t_2)
    z[0] = t + t_1 + t_2 + t_3)");
}

TEST(LowerBlocks, ThreadsThatShareAReductionTakeTurns) {
  expect_rewrite(
      "lower-blocks",
      "bound(threadIdx.x) for k in range(4) { block y(reduce vk: 4 = k) { reduce max y[0] with x[vk] } }",
      "for k in range(4) { y[0] = max(y[0], x[k]) }");
}

TEST(Simplify, UsesTheRangesOfLoops) {
  expect_rewrite("simplify", R"(
    for i in range(4) {
      for j in range(4) {
        if i * 4 + j < 16 { y[i * 4 + j] = w[(i * 4 + j) // 4, (i * 4 + j) % 4] }
      }
    })",
                 "for i in range(4) { for j in range(4) { y[i * 4 + j] = w[i, j] } }");
}

TEST(Simplify, DropsWhatDoesNothing) {
  expect_rewrite("simplify", R"(
    let unused = x[0]
    for i in range(0) { y[i] = 1.0 }
    for i in range(1) from 3 { let t = i + 1  y[t] = 2.0 }
    if n < 4 { } else { y[0] = 3.0 })",
                 "y[4] = 2.0  if 4 <= n { y[0] = 3.0 }");
}

TEST(Simplify, KeepsFloatingPointArithmeticAndConditionsOnMemory) {
  expect_unchanged("simplify", "y[0] = x[0] * 0.0 + (x[1] - x[1]) + 0.0");
  expect_unchanged("simplify", "if y[0] < 1.0 { y[0] = 2.0  if y[0] < 1.0 { y[1] = 2.0 } }");
}

TEST(Simplify, NamedDataIsNotRearrangedSinceThatCouldOverflow) {
  const std::string names = "let a = int64(x[0])  let b = a + 1  let c = x[1] ";
  for (const char* pass : {"simplify", "clip-loops"}) {
    expect_unchanged(pass,
                     names + "if a < b and int64(c) < n { for i in range(16) { if a < i { y[i] = 1.0 } } }");
  }
}

TEST(Simplify, AReadOnTheRightOfAndStaysInBoundsWhereTheLeftFails) {
  expect_unchanged("simplify", "for i in range(20) { if i < 16 and x[i % 16] < 0.0 { y[0] = 1.0 } }");
}

TEST(HoistGuards, MovesWhatGuardsTheWholeLoop) {
  expect_rewrite("hoist-guards", "for i in range(16) { if 3 < n and i < n { y[i] = x[i] } }",
                 "if 3 < n { for i in range(16) { if i < n { y[i] = x[i] } } }");
}

TEST(HoistGuards, TakesPrefetchesAlong) {
  expect_rewrite("hoist-guards",
                 "for i in range(16) { evaluate prefetch(x[i], 2)  if 3 < n { y[i] = x[i] } }",
                 "if 3 < n { for i in range(16) { evaluate prefetch(x[i], 2)  y[i] = x[i] } }");
}

TEST(HoistGuards, LeavesWhatTheLoopMayChangeOrSkip) {
  expect_unchanged("hoist-guards", "for i in range(16) { if y[0] < 1.0 { y[i] = x[i] } }");
  expect_unchanged("hoist-guards", "for i in range(16) { y[i] = 0.0  if 3 < n { y[i] = x[i] } }");
}

TEST(MergeGuards, JoinsBothBranches) {
  expect_rewrite("merge-guards", "if n < 4 { y[0] = 1.0 } if n < 4 { y[1] = 2.0 } else { y[2] = 3.0 }",
                 "if n < 4 { y[0] = 1.0  y[1] = 2.0 } else { y[2] = 3.0 }");
}

TEST(MergeGuards, LeavesATestThatTheFirstBranchMayChange) {
  expect_unchanged("merge-guards", "if y[0] < 1.0 { y[0] = 1.0 } if y[0] < 1.0 { y[1] = 2.0 }");
}

TEST(SplitBorders, SettlesPaddingInTheInterior) {
  expect_rewrite("split-borders", "for i in range(16) { y[i] = if_then_else(1 <= i, x[i - 1], 0.0) }",
                 "for i in range(16) { if 1 <= i { y[i] = x[i - 1] } else { y[0] = 0.0 } }");
}

TEST(SplitBorders, PeelsATailOnlyOnRequest) {
  const std::string tile = "{ for j in range(4) { if i * 4 + j < 14 { y[i * 4 + j] = 1.0 } } }";
  expect_unchanged("split-borders", "for i in range(4) " + tile);
  expect_rewrite("split-borders", "for i in range(4) peel " + tile, R"(
    for i in range(4) peel {
      if i < 3 { for j in range(4) { y[i * 4 + j] = 1.0 } }
      else { for j in range(4) { if j < 2 { y[j + 12] = 1.0 } } }
    })");
}

TEST(ClipLoops, TurnsConditionsIntoBounds) {
  expect_rewrite("clip-loops", "for i in range(16) { if 2 <= i and i * 2 < 21 { y[i] = 1.0 } }",
                 "for i in range(9) from 2 { y[i] = 1.0 }");
  expect_rewrite("clip-loops", "for i in range(16) { if i < 5 { y[i] = 1.0 } else { y[i] = 2.0 } }",
                 "for i in range(5) { y[i] = 1.0 } for i in range(11) from 5 { y[i] = 2.0 }");
}

TEST(ClipLoops, KeepsVectorsWhole) {
  expect_unchanged("clip-loops", "vector for i in range(8) { if i < 7 { y[i] = 1.0 } }");
  expect_unchanged(
      "clip-loops",
      "vector for i in range(2) { for j in range(4) { if i * 4 + j < 7 { y[i * 4 + j] = 1.0 } } }");
}

TEST(Unroll, CopiesTheBody) {
  expect_rewrite("unroll", "unrolled for i in range(2) from 3 { y[i] = x[i * 2] }",
                 "y[3] = x[6]  y[4] = x[8]");
}

TEST(Unroll, ReadsAStartFromMemoryOnce) {
  expect_rewrite("unroll", "unrolled for i in range(2) from int64(y[0]) { y[i] = 1.0 }",
                 "let start = int64(y[0])  y[start] = 1.0  y[start + 1] = 1.0");
}

TEST(Vectorize, MakesRampsAndBroadcasts) {
  expect_rewrite("vectorize", "vector for i in range(4) { y[i + 8] = w[i, 1] * x[0] }",
                 "y[ramp(8, 1, 4)] = w[ramp(0, 1, 4), 1] * broadcast(x[0], 4)");
}

TEST(Vectorize, MasksWhatDiffersBetweenLanes) {
  expect_rewrite("vectorize", "vector for i in range(4) { if 0 < n and i < n { y[i] = x[i] } }",
                 "if 0 < n { y[ramp(0, 1, 4)] = x[ramp(0, 1, 4)] when ramp(0, 1, 4) < n }");
}

TEST(Vectorize, SaysWhatItCannotDo) {
  const auto vectorize = [](const char* body) {
    return [=] { find_pass("vectorize").run(function_with(body)); };
  };
  EXPECT_THAT(vectorize("vector for i in range(4) { block y(v: 4 = i) { y[v] = 0.0 } }"),
              FailsWith("run lower-blocks first"));
  EXPECT_THAT(vectorize("vector for i in range(4) { for j in range(i) { y[i] = 0.0 } }"),
              FailsWith("bounds differ between lanes"));
}

TEST(NarrowIndices, NarrowsWhatFits) {
  expect_rewrite("narrow-indices", "for i in range(8) { y[i * 2] = 0.0 }",
                 "for i in range(int32(8)) { y[i * int32(2)] = 0.0 }");
}

TEST(NarrowIndices, LeavesWhatOverflowsOnTheWay) {
  expect_unchanged("narrow-indices", "y[n * 4 % 16] = 0.0");
  expect_unchanged("narrow-indices", "for i in range(n * 2) { if i < 4 { evaluate prefetch(x[i], 1) } }");
}

TEST(NarrowVectorIndices, NarrowsMasksButNotAddresses) {
  expect_rewrite("narrow-vector-indices", "y[ramp(0, 1, 4)] = broadcast(x[n % 16], 4) when ramp(0, 1, 4) < n",
                 "y[ramp(0, 1, 4)] = broadcast(x[n % 16], 4) when ramp(int32(0), int32(1), 4) < int32(n)");
}

TEST(ShareSubexpressions, SharesArithmeticAcrossStatementsAndReadsWithinOne) {
  expect_rewrite("share-subexpressions", "y[n % 16] = x[0] * x[0]  y[0] = x[0] + x[n % 16]",
                 "let v = x[0]  let t = n % 16  y[t] = v * v  y[0] = x[0] + x[t]");
}

TEST(ShareSubexpressions, LeavesAReadUnderItsGuard) {
  expect_unchanged("share-subexpressions", "y[0] = if_then_else(n < 16, x[n] * x[n], 0.0)");
}

TEST(HoistInvariants, MovesArithmeticButNoRead) {
  expect_rewrite("hoist-invariants", "for i in range(4) { for j in range(3) { y[i * 4 + j + 1] = x[i] } }",
                 "for i in range(4) { let h = i * 4  for j in range(3) { y[j + h + 1] = x[i] } }");
}

TEST(ShareSubexpressions, LeavesTheLoopsThatAnInitCopies) {
  expect_unchanged("share-subexpressions", R"(
    for k in range(4) {
      for j in range(n % 5) { evaluate prefetch(x[j], 1) }
      for i in range(n % 5) {
        block y(vi: 16 = i, reduce vk: 4 = k) {
          init { y[vi] = 0.0 }
          reduce sum y[vi] with x[vk]
        }
      }
    })");
}

}  // namespace
}  // namespace kiln::test
