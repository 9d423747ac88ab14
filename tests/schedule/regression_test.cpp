// Sequences of steps, each harmless alone, that together would change a result.
#include "kiln/schedule.h"
#include "tests/ir/oracle.h"
#include "tests/support/helpers.h"

namespace kiln::test {
namespace {

/// c = b a, with the loops i and k.
Schedule matrix_times_vector() {
  const Tensor a = placeholder({64}, DType::F32, "a");
  const Tensor b = placeholder({4, 64}, DType::F32, "b");
  const Expr k = reduce_axis(64);
  return {{a, b}, {compute({4}, [&](const Indices& i) { return sum(a(k) * b(i[0], k), {k}); }, "c")}};
}

auto replaying(Schedule schedule, const std::string& trace) {
  return [=] { Schedule(schedule).replay(trace); };
}

TEST(Steps, AReductionIsNotMovedIntoALoopThatRepeatsIt) {
  const std::string trace = "cache_read(c, a, local)  compute_at(a_local, i)  reverse_compute_at(c, i)";
  EXPECT_THAT(replaying(matrix_times_vector(), trace), FailsWith("would compute the same results"));
}

TEST(Steps, AShiftRepeatsNoWholeTile) {
  EXPECT_THAT(replaying(matrix_times_vector(), "u = add_unit_loop(c)  split(u, [4, None], shift)"),
              FailsWith("more tiles than it needs"));
}

TEST(Steps, AnInitDoesNotPassAnotherPieceOfItsLoop) {
  const std::string trace =
      "split(i, [None, 3], shift)  add_unit_loop(i_0)  partition(i_0, [1])  decompose_reduction(c2, u)";
  EXPECT_THAT(replaying(matrix_times_vector(), trace), FailsWith("may write the same elements"));
}

TEST(Steps, AConsumerDoesNotJoinAReductionLoopHoweverShort) {
  const Tensor a = placeholder({1}, DType::F32, "a");
  const Expr k = reduce_axis(1);
  const Schedule schedule({a}, {compute({1}, [&](const Indices& i) { return a(i) - sum(a(k), {k}); }, "c")});
  EXPECT_THAT(replaying(schedule, "merge([k, i])"), FailsWith("only partial results of block 'c_sum'"));
}

TEST(Steps, AReductionMayLoseItsLastReader) {
  const Tensor a = placeholder({3}, DType::F32, "a");
  const Expr k = reduce_axis(3);
  const Tensor b = compute({2}, [&](const Indices& i) { return select(i[0] > 0, sum(a(k), {k}), 7); }, "b");
  Schedule schedule({a}, {compute({}, [&](const Indices&) { return b(0); }, "c")});
  schedule.replay("compute_inline(b)");
  EXPECT_EQ(numbers_in(schedule.interpret({array_of(DType::F32, {3}, {1, 2, 3})})[0]), std::vector{7.0});
  EXPECT_NO_THROW(schedule.replay("copy = cache_write(b_sum, local)  u = add_unit_loop(copy)  vectorize(u)"));
}

TEST(Steps, ThreadsDoNotShareAnIntrinsicsSum) {
  const std::string trace = "split(k, [None, 64])  tensorize(k_1, dot_64_f32)";
  const Tensor a = placeholder({128}, DType::F32, "a");
  const Expr k = reduce_axis(128);
  Schedule schedule({a}, {compute({}, [&](const Indices&) { return sum(a(k) * a(k), {k}); }, "c")});
  schedule.replay(trace);
  EXPECT_THAT(replaying(schedule, "bind(k_0, threadIdx.x)"), FailsWith("cannot bind loop 'k_0'"));
}

}  // namespace
}  // namespace kiln::test
