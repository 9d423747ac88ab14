#include <algorithm>
#include <cstdlib>
#include <new>

#include "kiln/stream.h"
#include "tests/runtime/programs.h"

namespace {

thread_local int allocations = 0;

}  // namespace

void* operator new(size_t bytes) {
  ++allocations;
  void* const block = std::malloc(std::max<size_t>(bytes, 1));
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  return std::malloc(std::max<size_t>(bytes, 1));
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }

namespace kiln::test {
namespace {

int count_allocations(const auto& function) {
  const int before = allocations;
  function();
  return allocations - before;
}

TEST(Executor, AllocatesOnlyItsOutputsOnceWarm) {
  const Model model = two_additions().model(2);
  const Feeds large = {{"a", floats(std::vector(900, 1.0F))}, {"b", floats(std::vector(900, 1.0F))}};
  const Feeds small = {{"a", floats({1})}, {"b", floats({1})}};
  std::vector<Array> outputs;
  const int for_outputs =
      count_allocations([&] { outputs.emplace_back(DType::F32, std::vector<int64_t>{1}); });

  EXPECT_GT(count_allocations([&] { model.run(large); }), for_outputs);
  model.run(small);
  EXPECT_EQ(count_allocations([&] { model.run(large); }), for_outputs);
  EXPECT_EQ(count_allocations([&] { model.run(small); }), for_outputs);
}

TEST(Stream, AStepAllocatesOnlyItsOutputs) {
  Stream stream = growing_cache().model(2).stream();
  const Feeds feeds = {{"x", floats(std::vector(64, 1.0F))}};
  std::vector<Array> outputs;
  const int for_outputs =
      count_allocations([&] { outputs.emplace_back(DType::F32, std::vector<int64_t>{1}); });

  // A small cache lies in the heap, where it doubles. From then on it grows by pages.
  while (stream.length() < 20'000) stream.run(feeds);
  while (stream.length() < 2'000'000) ASSERT_EQ(count_allocations([&] { stream.run(feeds); }), for_outputs);
}

}  // namespace
}  // namespace kiln::test
