#include <cstring>
#include <thread>

#include "tests/runtime/programs.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using Kind = Size::Kind;

Feeds constant_feeds(size_t n, float a, float b) {
  return {{"a", floats(std::vector(n, a))}, {"b", floats(std::vector(n, b))}};
}

TEST(Executor, RunsEverySizeInRangeWithOneProgram) {
  const Model model = two_additions().model(3);
  for (int round = 0; round < 2; ++round) {
    for (const size_t n : {7, 0, 1, 100'000, 197, 3}) {
      EXPECT_EQ(values_of(model.run(constant_feeds(n, 1, 2))[0]), std::vector(n, 5.0F)) << n;
    }
  }
}

TEST(Executor, StaysRightWhenShapesOutnumberTheCache) {
  const Model model = two_additions().model();
  for (size_t i = 0; i < 300; ++i) {
    const size_t n = i * 37 % 100;
    ASSERT_EQ(values_of(model.run(constant_feeds(n, 1, 1))[0]), std::vector(n, 3.0F));
  }
}

TEST(Executor, ReadsWeightsAtTheirOffset) {
  EXPECT_THAT(values_of(add_weights().model().run({{"x", floats({1, 2})}})[0]), ElementsAre(31, 42));
}

TEST(Executor, NeverOverwritesAnOutput) {
  const Model model = two_additions().model();
  const Array first = model.run(constant_feeds(2, 1, 1))[0];
  model.run(constant_feeds(2, 5, 5));
  EXPECT_THAT(values_of(first), ElementsAre(3, 3));
}

TEST(Executor, EvaluatesEveryKindOfSize) {
  const auto compute = [](Kind kind, int64_t a, int64_t b) {
    Assembler as;
    as.launch("store", {as.output("y", {}, DType::I64)}, {0, as.apply(kind, as.constant(a), as.constant(b))});
    return as.model().run({})[0].values<int64_t>()[0];
  };
  EXPECT_EQ(compute(Kind::Add, -7, 2), -5);
  EXPECT_EQ(compute(Kind::Sub, -7, 2), -9);
  EXPECT_EQ(compute(Kind::Mul, -7, 2), -14);
  EXPECT_EQ(compute(Kind::Div, -7, 2), -4);
  EXPECT_EQ(compute(Kind::Div, -7, 0), 0);
  EXPECT_EQ(compute(Kind::Mod, -7, 2), 1);
  EXPECT_EQ(compute(Kind::Mod, -7, 0), -7);
  EXPECT_EQ(compute(Kind::Min, -7, 2), -7);
  EXPECT_EQ(compute(Kind::Max, -7, 2), 2);
  EXPECT_EQ(compute(Kind::Less, -7, 2), 1);
  EXPECT_EQ(compute(Kind::Equal, -7, 2), 0);
  EXPECT_THAT([&] { compute(Kind::Mul, int64_t{1} << 62, 2); }, FailsWith("does not fit 64 bits"));
}

TEST(Executor, StopsAtACheckAndRunsAgainAfterwards) {
  Assembler as = two_additions();
  as.emit(Check{as.apply(Kind::Mod, as.program.inputs[0].shape[0], as.constant(2)), "n must be odd"});
  const Model model = as.model(2);
  EXPECT_THAT([&] { model.run(constant_feeds(2, 1, 1)); }, FailsWith("n must be odd"));
  EXPECT_THAT(values_of(model.run(constant_feeds(1, 1, 1))[0]), ElementsAre(3));
}

TEST(Executor, BranchesOnASize) {
  Assembler as;
  const SizeId n = as.dim("n", 0, 9);
  as.input("x", {n});
  const SlotId y = as.output("y", {as.constant(2)}, DType::I64);
  as.launch("store", {y}, {0, as.constant(100)});
  as.emit(Branch{as.apply(Kind::Less, as.constant(1), n), 1});
  as.launch("store", {y}, {0, as.constant(200)});
  as.launch("store", {y}, {as.constant(1), n});
  const Model model = as.model();
  EXPECT_THAT(values_of<int64_t>(model.run({{"x", floats({0})}})[0]), ElementsAre(100, 1));
  EXPECT_THAT(values_of<int64_t>(model.run({{"x", floats({0, 0})}})[0]), ElementsAre(200, 2));
}

/// y[i][j] = 10 * i + j over [n, 2], by two loops.
Assembler nested_loops(int64_t last_row) {
  Assembler as;
  const SizeId n = as.dim("n", 0, 9);
  const SizeId i = as.dim("i", 0, last_row);
  const SizeId j = as.dim("j", 0, 1);
  const SizeId two = as.constant(2);
  as.input("x", {n});
  as.emit(Loop{as.apply(Kind::Less, i, n), as.index_of(i), 2});
  as.emit(Loop{as.apply(Kind::Less, j, two), as.index_of(j), 1});
  as.launch("store", {as.output("y", {n, two}, DType::I64)},
            {as.apply(Kind::Add, as.times(i, 2), j), as.apply(Kind::Add, as.times(i, 10), j)})
      .flops = as.constant(5);
  return as;
}

TEST(Executor, NestsLoops) {
  const Model model = nested_loops(8).model();
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(values_of<int64_t>(model.run({{"x", floats({0, 0, 0})}})[0]),
                ElementsAre(0, 1, 10, 11, 20, 21));
    EXPECT_THAT(model.run({{"x", floats({})}})[0].shape(), ElementsAre(0, 2));
  }
}

TEST(Executor, StopsALoopThatLeavesItsRange) {
  EXPECT_THAT([] { nested_loops(1).model().run({{"x", floats({0, 0, 0})}}); },
              FailsWith("i = 2, outside the range 0..1"));
}

TEST(Executor, SumsTheCostOfALaunchOverALoop) {
  const auto costs = nested_loops(8).model().profile({{"x", floats({0, 0, 0})}});
  ASSERT_EQ(costs.size(), 1);
  EXPECT_EQ(costs[0].flops, 3 * 2 * 5);
  EXPECT_GT(costs[0].seconds, 0);
}

/// Twice the positive elements of x: the sizes of a temporary and of the output depend on the data.
Assembler doubled_positives(int64_t most) {
  Assembler as;
  const SizeId n = as.dim("n", 0, 9);
  const SizeId count = as.dim("count", 0, most);
  const SlotId x = as.input("x", {n});
  const SlotId y = as.output("y", {count});
  const SlotId counted = as.slot(Slot::Kind::Arena);
  const SlotId positive = as.slot(Slot::Kind::Allocated);
  as.program.arena_bytes = as.constant(8);
  as.launch("count_positive", {x, counted}, {n});
  as.emit(ReadSize{counted, as.index_of(count)});
  as.emit(Allocate{positive, as.times(count, 4)});
  as.launch("keep_positive", {x, positive}, {n});
  as.emit(Allocate{y, as.times(count, 4)});
  as.launch("add", {positive, positive, y}, {count});
  return as;
}

TEST(Executor, SizesTensorsByTheirData) {
  const Model model = doubled_positives(9).model();
  const Array first = model.run({{"x", floats({1, -2, 3})}})[0];
  EXPECT_THAT(values_of(model.run({{"x", floats({4, 5, 6})}})[0]), ElementsAre(8, 10, 12));
  EXPECT_THAT(model.run({{"x", floats({-1, -2, -3})}})[0].shape(), ElementsAre(0));
  EXPECT_THAT(values_of(first), ElementsAre(2, 6));
}

TEST(Executor, RefusesASizeReadOutsideItsRange) {
  EXPECT_THAT([] { doubled_positives(1).model().run({{"x", floats({1, 2})}}); },
              FailsWith("count = 2, outside the range 0..1"));
}

TEST(Executor, RefusesMemoryThatItDoesNotHave) {
  Assembler unallocated = doubled_positives(9);
  unallocated.program.instructions.erase(unallocated.program.instructions.begin() + 2);
  EXPECT_THAT([&] { unallocated.model().run({{"x", floats({1})}}); }, FailsWith("before allocating it"));

  Assembler outside = add_weights();
  outside.program.weights = Array(DType::U8, {4});
  EXPECT_THAT([&] { outside.model().run({{"x", floats({1, 2})}}); },
              FailsWith("offset 8 is outside 4 bytes"));
}

TEST(Executor, RefusesAnArrayOnACudaDevice) {
  const Array x = Array::cuda_view(1, DType::F32, {2}, &kDeviceAlignment);
  EXPECT_THAT([&] { add_weights().model().run({{"x", x}}); },
              FailsWith("input 'x' is on CUDA device 1, but the model was compiled for 'cpu'"));
}

/// The addresses that a kernel sees: its input, the shared scratch and its own.
std::vector<int64_t> addresses_seen(const Array& input) {
  Assembler as;
  Launch& launch =
      as.launch("addresses", {as.input("x", {as.constant(2)}), as.output("y", {as.constant(3)}, DType::I64)});
  launch.scratch_bytes = as.constant(100);
  launch.worker_scratch_bytes = as.constant(10);
  return values_of<int64_t>(as.model(2).run({{"x", input}})[0]);
}

TEST(Executor, GivesAlignedScratchThatDoesNotOverlap) {
  const auto seen = addresses_seen(floats({1, 2}));
  EXPECT_EQ(seen[1] % 64, 0);
  EXPECT_EQ(seen[2] % 64, 0);
  EXPECT_GE(seen[2], seen[1] + 100);
}

TEST(Executor, CopiesAnInputOnlyIfItIsMisaligned) {
  const Array memory(DType::U8, {16});
  const Array aligned = Array::view(DType::F32, {2}, memory.data() + 4);
  const Array misaligned = Array::view(DType::F32, {2}, memory.data() + 1);
  std::memcpy(misaligned.data(), floats({1, 2}).data(), 8);
  EXPECT_EQ(addresses_seen(aligned)[0], reinterpret_cast<int64_t>(aligned.data()));
  EXPECT_EQ(addresses_seen(misaligned)[0] % 4, 0);
  EXPECT_THAT(values_of(add_weights().model().run({{"x", misaligned}})[0]), ElementsAre(31, 42));
}

TEST(Executor, ServesManyCallersAtOnce) {
  const Model model = two_additions().model(3);
  std::vector<std::jthread> callers;
  callers.reserve(8);
  for (int caller = 0; caller < 8; ++caller) {
    callers.emplace_back([&model, caller] {
      const auto value = static_cast<float>(caller);
      for (size_t n = 1000; n < 21'000; n += 100) {
        ASSERT_EQ(values_of(model.run(constant_feeds(n, value, 1))[0]), std::vector(n, value + 2));
      }
    });
  }
}

}  // namespace
}  // namespace kiln::test
