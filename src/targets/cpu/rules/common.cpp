#include "targets/cpu/rules/common.h"

#include "support/containers.h"
#include "support/integer.h"

namespace kiln::cpu {
namespace {

/// About two microseconds of vector work, which is twice what a parallel loop costs to start and join.
constexpr int64_t kWorthThreads = 40'000;
constexpr int64_t kEnoughTasks = 48;
/// An epilogue dearer than this runs as a loop: unrolled, it would only spill and slow the compiler.
constexpr int64_t kMaxUnrolledCost = 10;

/// Moves a consumer to the tile, if it can then run in a copy of the tile's loops.
bool try_following(Schedule& s, BlockRef consumer, LoopRef loop, const std::vector<LoopRef>& tile) {
  Schedule trial = s;
  if (!try_steps(trial, [&](Schedule& t) { t.reverse_compute_at(consumer, loop); })) return false;
  const auto count_real = [&](const std::vector<LoopRef>& loops) {
    return std::ranges::count_if(loops, [&](LoopRef own) { return !is_unit(trial, own); });
  };
  const std::vector<LoopRef> inside = loops_inside(trial, consumer, loop);
  if (inside.empty() || count_real(inside) != count_real(tile)) return false;
  if (!try_steps(trial, [&](Schedule& t) { t.vectorize(t.get_loops(consumer).back()); })) return false;
  s = trial;
  return true;
}

/// A row that ends in part of a vector must not share that vector with the next, or neither fits a register.
void align_rows(Schedule& s, BlockRef block, LoopRef vector) {
  const Stage stage = stage_of(s, block).value();
  const size_t columns = contiguous_axis(stage).value();
  const int64_t lanes = typical_extent(s, vector);
  if (columns > 0 && stage.axes[columns].extent.as_int().value_or(0) % lanes != 0) {
    s.storage_align(block, static_cast<int>(columns) - 1, lanes, 0);
  }
}

}  // namespace

int64_t lanes_for(const Stage& stage, const TargetInfo& target) {
  // Narrow types are widened to compute with, and masks and indices are 32 bits.
  return target.vector_bytes / std::max(size_of(stage.values[0].dtype()), 4);
}

void parallelize(Schedule& s, const std::vector<LoopRef>& loops, int64_t work) {
  if (work < kWorthThreads || std::ranges::all_of(loops, [&](LoopRef loop) { return is_unit(s, loop); })) {
    return;
  }
  // With symbolic extents the proof may be out of reach for all the loops together, but not for the first
  // few.
  for (std::vector<LoopRef> outer = loops; !outer.empty(); outer.pop_back()) {
    if (try_steps(s, [&](Schedule& t) { t.parallel(as_one(t, outer)); })) return;
  }
}

void parallelize_outer(Schedule& s, const std::vector<LoopRef>& loops, int64_t work) {
  std::vector<LoopRef> outer;
  // A symbolic extent may well be 1.
  for (int64_t tasks = 1; outer.size() < loops.size() && tasks < kEnoughTasks;) {
    outer.push_back(loops[outer.size()]);
    tasks *= std::min(s.describe(outer.back()).extent.as_int().value_or(1), kEnoughTasks);
  }
  parallelize(s, outer, work);
}

LoopRef split_off_vector(Schedule& s, LoopRef loop, int64_t lanes) {
  const std::vector<LoopRef> parts = s.split(loop, {std::nullopt, lanes}, Tail::Peel);
  s.vectorize(parts[1]);
  return parts[0];
}

void finish_tiles_at(Schedule& s, BlockRef block, LoopRef loop, const std::vector<LoopRef>& tile) {
  const std::optional<BlockRef> epilogue = epilogue_of(s, block);
  const bool is_light = epilogue && cost_of(stage_of(s, *epilogue)->values[0]) <= kMaxUnrolledCost;
  if (is_light && try_following(s, *epilogue, loop, tile)) {
    s.set_scope(block, Scope::Local);
    align_rows(s, block, tile.back());
    return unroll_outer(s, loops_inside(s, *epilogue, loop));
  }
  s.cache_write(block);
  align_rows(s, block, tile.back());
  for (const BlockRef copy : s.get_consumers(block)) {
    s.reverse_compute_at(copy, loop);
    keep_in_registers(s, loops_inside(s, copy, loop));
  }
  if (epilogue && !is_light) try_following(s, *epilogue, loop, tile);
}

}  // namespace kiln::cpu
