// Cooperative copies of tiles from global to shared memory. A thread moves a chunk of 16 bytes at a time,
// which is what one `cp.async` takes, and rows are padded to avoid bank conflicts.
#include "targets/gpu/rules/shared_copies.h"

#include <bit>

#include "support/containers.h"
#include "support/integer.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kChunkBytes = 16;
/// Eight chunks span all 32 banks, and so the hardware serves eight threads at a time.
constexpr int64_t kChunksAcrossBanks = 8;

int64_t lanes_in_chunk(const Schedule& s, BlockRef copy) {
  return kChunkBytes / size_of(stage_of(s, copy).value().output().dtype());
}

/// Gives the points of the loops to the threads in turn.
void share_out(Schedule& s, const std::vector<LoopRef>& loops, const GroupShape& group) {
  constexpr auto kAxes = std::to_array({ThreadAxis::ThreadX, ThreadAxis::ThreadY, ThreadAxis::ThreadZ});
  const LoopRef points = as_one(s, loops);
  // A small copy gets shorter loops. Under a guard instead, its buffer might be sized for all the threads.
  std::vector<std::optional<int64_t>> factors = {std::nullopt};
  for (int64_t rest = typical_extent(s, points); const int64_t threads : group) {
    factors.insert(factors.begin() + 1, std::min(threads, rest));
    rest = ceil_div(rest, threads);
  }
  std::vector<LoopRef> parts = s.split(points, factors);
  std::ranges::rotate(parts, parts.begin() + 1);
  s.reorder(parts);
  if (is_short(s, parts.back(), 16)) s.unroll(parts.back());
  for (size_t i = 0; i < group.size(); ++i) s.bind(parts[i], kAxes[group.size() - 1 - i]);
}

}  // namespace

void copy_together(Schedule& s, const TileCopy& copy, LoopRef at, const GroupShape& group, int64_t stages) {
  s.compute_at(copy.block, at);
  s.set_scope(copy.block, Scope::Shared);
  // Rows that are an odd number of chunks apart start in different banks.
  const int64_t widest = lanes_in_chunk(s, copy.block);
  s.storage_align(copy.block, -2, 2 * widest, widest);

  std::vector<LoopRef> loops = own_loops(s, copy.block).spatial;
  if (!copy.is_contiguous) std::swap(loops.back(), loops[loops.size() - 2]);
  s.reorder(loops);
  const int64_t lanes = !copy.is_contiguous  ? 1
                        : copy.run.defined() ? lanes_dividing(copy.run, widest)
                                             : widest;
  const auto [vectors, lane] = split_in_two(s, loops.back(), lanes);
  loops.pop_back();

  // Threads that are served together write several short rows. Those of n chunks miss each other's banks if
  // they are n rows apart.
  const int64_t chunks = typical_extent(s, vectors);
  if (lanes == widest && chunks < kChunksAcrossBanks && std::has_single_bit<uint64_t>(chunks) &&
      typical_extent(s, loops.back()) % kChunksAcrossBanks == 0) {
    const auto [bands, together, apart] =
        split_in_three(s, loops.back(), kChunksAcrossBanks / chunks, chunks);
    s.reorder({apart, together});
    loops.back() = bands;
    append(loops, std::array{apart, together});
  }
  s.vectorize(lane);
  share_out(s, concatenated(loops, {vectors}), group);
  if (stages > 1) s.pipeline(copy.block, stages);
}

void copy_as_it_lies(Schedule& s, BlockRef copy, LoopRef at, const GroupShape& group, int64_t stages) {
  s.compute_at(copy, at);
  std::vector<LoopRef> loops = own_loops(s, copy).spatial;
  const auto [vectors, lane] =
      split_in_two(s, loops.back(), lanes_dividing(s.describe(loops.back()).extent, lanes_in_chunk(s, copy)));
  loops.back() = vectors;
  s.vectorize(lane);
  share_out(s, loops, group);
  if (stages > 1) s.pipeline(copy, stages);
}

}  // namespace kiln::gpu
