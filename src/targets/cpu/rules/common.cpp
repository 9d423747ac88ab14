#include "targets/cpu/rules/common.h"

#include "arith/access.h"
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
  bool fits = try_steps(trial, [&](Schedule& t) { t.reverse_compute_at(consumer, loop); });
  if (fits) {
    const std::vector<LoopRef> inside = loops_inside(trial, consumer, loop);
    fits = !inside.empty() && real_loops(trial, inside).size() == real_loops(trial, tile).size() &&
           try_steps(trial, [&](Schedule& t) { t.vectorize(inside.back()); });
  }
  if (fits) {
    s = trial;
  } else {
    keep_notes(s, trial);
  }
  return fits;
}

/// In a kernel with several results, the maps after a stored one read each tile of it while that is at hand.
void follow_stored_results(Schedule& s, BlockRef writer, LoopRef loop, const std::vector<LoopRef>& tile) {
  for (auto next = follower_of(s, writer); next && contains(s.get_output_blocks(), writer);
       next = follower_of(s, writer)) {
    if (!try_following(s, *next, loop, tile)) return;
    writer = *next;
  }
}

}  // namespace

void align_rows(Schedule& s, BlockRef block, LoopRef vector) {
  const Stage stage = stage_of(s, block).value();
  const size_t columns = contiguous_axis(stage).value();
  const int64_t lanes = typical_extent(s, vector);
  if (columns > 0 && stage.axes[columns].extent.as_int().value_or(0) % lanes != 0) {
    s.storage_align(block, static_cast<int>(columns) - 1, lanes, 0);
  }
}

int64_t lanes_for(const Stage& stage, const TargetInfo& target) {
  // Narrow types are widened to compute with, and masks and indices are 32 bits.
  return target.vector_bytes / std::max(size_of(stage.value().dtype()), 4);
}

bool continues(const Linear& address, const Axis& outer, const Axis& inner) {
  const auto step = stride_along(address, outer.var);
  const auto inner_step = stride_along(address, inner.var);
  return step && inner_step && (*step - *inner_step * Linear::of(inner.extent)).is_zero();
}

void parallelize(Schedule& s, const std::vector<LoopRef>& loops, int64_t work) {
  if (work < kWorthThreads || real_loops(s, loops).empty()) return;
  // With symbolic extents the proof may be out of reach for all the loops together, but not for the first
  // few.
  for (std::vector<LoopRef> outer = loops; !outer.empty(); outer.pop_back()) {
    if (try_steps(s, [&](Schedule& t) { t.parallel(as_one(t, outer)); })) return;
  }
  add_note(s, "serial: none of its outer loops could be proved parallel");
}

void parallelize_outer(Schedule& s, const std::vector<LoopRef>& loops, int64_t work) {
  std::vector<LoopRef> outer;
  int open_loops = 0;
  for (int64_t tasks = 1; outer.size() < loops.size() && tasks < kEnoughTasks;) {
    const std::optional<int64_t> extent = s.describe(loops[outer.size()]).extent.as_int();
    // One open extent may well be 1, but seldom two, and each that is fused costs every task a division.
    if (!extent && ++open_loops > 2) break;
    outer.push_back(loops[outer.size()]);
    tasks *= std::min(extent.value_or(1), kEnoughTasks);
  }
  parallelize(s, outer, work);
}

LoopRef split_off_vector(Schedule& s, LoopRef loop, int64_t lanes) {
  const auto [vectors, lane] = split_in_two(s, loop, lanes, Tail::Peel);
  s.vectorize(lane);
  return vectors;
}

void finish_tiles_at(Schedule& s, BlockRef block, LoopRef loop, const std::vector<LoopRef>& tile) {
  const std::optional<BlockRef> epilogue = epilogue_of(s, block);
  const bool is_light = epilogue && cost_of(stage_of(s, *epilogue)->value()) <= kMaxUnrolledCost;
  if (is_light && try_following(s, *epilogue, loop, tile)) {
    s.set_scope(block, Scope::Local);
    align_rows(s, block, tile.back());
    unroll_outer(s, loops_inside(s, *epilogue, loop));
    return follow_stored_results(s, *epilogue, loop, tile);
  }
  s.cache_write(block);
  align_rows(s, block, tile.back());
  for (const BlockRef copy : s.get_consumers(block)) {
    s.reverse_compute_at(copy, loop);
    keep_in_registers(s, loops_inside(s, copy, loop));
    follow_stored_results(s, copy, loop, tile);
  }
  if (epilogue && !is_light && try_following(s, *epilogue, loop, tile)) {
    follow_stored_results(s, *epilogue, loop, tile);
  }
}

void finish_large_tiles_at(Schedule& s, BlockRef block, LoopRef loop, int64_t lanes) {
  const auto try_in_vectors = [&](BlockRef follower) {
    return try_steps(s, [&](Schedule& t) {
      t.reverse_compute_at(follower, loop);
      t.unroll(split_off_vector(t, loops_inside(t, follower, loop).back(), lanes));
    });
  };
  std::optional<BlockRef> last = epilogue_of(s, block);
  if (last && try_in_vectors(*last)) {
    s.set_scope(block, Scope::Local);
  } else {
    s.cache_write(block);
    last = s.get_consumers(block).front();
    if (!try_in_vectors(*last)) return;
  }
  while (last && contains(s.get_output_blocks(), *last)) {
    last = follower_of(s, *last);
    if (last && !try_in_vectors(*last)) return;
  }
}

}  // namespace kiln::cpu
