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

/// The map that alone reads the block's result, if there is one.
std::optional<BlockRef> epilogue_of(const Schedule& s, BlockRef block) {
  const std::vector<BlockRef> consumers = s.get_consumers(block);
  if (consumers.size() != 1 || contains(s.get_output_blocks(), block) || !is_untouched(s, consumers[0])) {
    return std::nullopt;
  }
  const auto stage = stage_of(s, consumers[0]);
  if (!stage || !stage->is_map()) return std::nullopt;
  const std::vector<Tensor> results = s.describe(block).writes;
  const auto follows = [&](const Expr& load) {
    return !contains(results, load->buffer()) || reads_once(*stage, load);
  };
  return std::ranges::all_of(stage->loads(), follows) ? std::optional(consumers[0]) : std::nullopt;
}

std::vector<LoopRef> loops_inside(const Schedule& s, BlockRef block, LoopRef loop) {
  const std::vector<LoopRef> all = s.get_loops(block);
  return {std::ranges::find(all, loop) + 1, all.end()};
}

/// Moves a consumer to the tile, if it can then run in a copy of the tile's loops.
bool try_following(Schedule& s, BlockRef consumer, LoopRef loop, const std::vector<LoopRef>& tile) {
  Schedule trial = s;
  if (!try_steps(trial, [&](Schedule& t) { t.reverse_compute_at(consumer, loop); })) return false;
  if (loops_inside(trial, consumer, loop).size() != tile.size()) return false;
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

void unroll_outer(Schedule& s, const std::vector<LoopRef>& tile) {
  for (const LoopRef loop : std::span(tile).first(tile.size() - 1)) s.unroll(loop);
}

}  // namespace

int64_t lanes_for(const Stage& stage, const TargetInfo& target) {
  // Narrow types are widened to compute with, and masks and indices are 32 bits.
  return target.vector_bytes / std::max(size_of(stage.values[0].dtype()), 4);
}

int64_t work_of(const Stage& stage) {
  const int64_t points = typical(element_count(extents_of(stage.all_axes())));
  const auto per_point =
      static_cast<int64_t>(stage.loads().size()) + (stage.values.empty() ? 0 : cost_of(stage.values[0])) + 1;
  return std::min(points, kWorthThreads * kWorthThreads) * per_point;
}

LoopRef as_one(Schedule& s, const std::vector<LoopRef>& loops) {
  return loops.size() == 1 ? loops[0] : s.fuse(loops);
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

void keep_in_registers(Schedule& s, const std::vector<LoopRef>& tile) {
  unroll_outer(s, tile);
  s.vectorize(tile.back());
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

int64_t even_piece(int64_t extent, int64_t most) {
  return extent < 1 ? 1 : ceil_div(extent, ceil_div(extent, most));
}

}  // namespace kiln::cpu
