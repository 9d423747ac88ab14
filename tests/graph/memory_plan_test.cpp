#include "host/memory_plan.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "support/containers.h"
#include "tests/ir/fuzzing.h"

namespace kiln::test {
namespace {

/// Where each tensor ends, if the tensors turn out to have these sizes.
std::vector<int64_t> ends_of(const std::vector<Placement>& plan, const std::vector<int64_t>& bytes) {
  std::vector<int64_t> ends(bytes.size(), -1);
  for (const auto& [tensor, below] : plan) {
    int64_t offset = 0;
    for (const size_t other : below) {
      EXPECT_GE(ends[other], 0) << "tensor " << tensor << " is placed before one below it";
      offset = std::max(offset, ends[other]);
    }
    ends[tensor] = offset + bytes[tensor];
  }
  return ends;
}

int64_t arena_bytes(const std::vector<Lifetime>& tensors) {
  return std::ranges::max(ends_of(plan_arena(tensors), map(tensors, &Lifetime::bytes)));
}

int64_t draw_size(Random& random) { return 64 * random.between(0, random.pick({1, 4, 1000})); }

std::vector<Lifetime> draw_lifetimes(Random& random) {
  std::vector<Lifetime> tensors(random.between(1, 40));
  size_t time = 0;
  for (Lifetime& tensor : tensors) {
    time += random.below(2);
    tensor = {time, time + random.below(random.pick<size_t>({2, 4, 20})), draw_size(random)};
  }
  return tensors;
}

TEST(MemoryPlan, AChainTakesTurnsInTwoPlaces) {
  EXPECT_EQ(arena_bytes({{0, 1, 64}, {1, 2, 64}, {2, 3, 64}, {3, 4, 64}}), 128);
}

TEST(MemoryPlan, SmallTensorsShareThePlaceOfALargeOne) {
  EXPECT_EQ(arena_bytes({{0, 1, 256}, {1, 3, 192}, {2, 3, 128}, {2, 3, 128}}), 448);
}

TEST(MemoryPlan, LiveTensorsNeverOverlapWhateverTheirSizesTurnOutToBe) {
  for_each_seed(300, [](Random& random) {
    const std::vector<Lifetime> tensors = draw_lifetimes(random);
    const std::vector<Placement> plan = plan_arena(tensors);
    ASSERT_EQ(plan.size(), tensors.size());
    const auto other_sizes = map(tensors, [&](const Lifetime&) { return draw_size(random); });
    for (const std::vector<int64_t>& bytes : {map(tensors, &Lifetime::bytes), other_sizes}) {
      const std::vector<int64_t> ends = ends_of(plan, bytes);
      for (size_t a = 0; a < tensors.size(); ++a) {
        for (size_t b = a + 1; b < tensors.size() && tensors[b].first <= tensors[a].last; ++b) {
          ASSERT_TRUE(ends[a] <= ends[b] - bytes[b] || ends[b] <= ends[a] - bytes[a]) << a << " and " << b;
        }
      }
    }
  });
}

}  // namespace
}  // namespace kiln::test
