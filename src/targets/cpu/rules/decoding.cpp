// Attention for one query, as `attend_with_one_query` leaves it. A task takes one block of keys through both
// products, for all the heads that lie side by side. It prefetches the block's values while it reads its
// keys, and the next block's keys while it reads the values, so memory is never idle.
//
// The products have the axes [tasks.., heads.., member, key] and [tasks.., heads.., member, column]. The
// members are the query heads that share their keys, so each key is read once.
#include <bit>

#include "support/containers.h"
#include "support/integer.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"
#include "targets/cpu/rules/reduction.h"
#include "targets/cpu/rules/tiled_product.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kKeysInTrip = 8;

/// How many of the scores' axes count tasks: those up to the block of keys, and any open ones after it.
std::optional<size_t> count_task_axes(const Contraction& scores) {
  const std::vector<Axis>& axes = scores.stage.axes;
  const Indices& indices = scores.right.load->operands;
  const auto row =
      std::ranges::find_if(indices, [&](const Expr& index) { return uses(index, axes.back().var); });
  if (axes.size() < 3 || row == indices.end() || !is_const(axes.back().extent) ||
      axes_used(*row, axes).size() != 2) {
    return std::nullopt;
  }
  size_t count = axes.size() - 2;
  while (count > 1 && is_const(axes[count - 1].extent) && !uses(*row, axes[count - 1].var)) --count;
  return count;
}

/// Each lane has a part of each dot product, and the parts of neighbouring keys are then added up together,
/// by a block with loops of its own. Returns the loop in which a few keys of one head are read.
LoopRef multiply_along_depth(Schedule& s, BlockRef block, size_t task_axes, int64_t lanes) {
  constexpr int64_t kMostSums = 8;
  std::vector<LoopRef> outer = own_loops(s, block).spatial;
  const auto [steps, lane] = split_in_two(s, own_loops(s, block).reduction.back(), lanes, Tail::Peel);
  s.reorder(concatenated({lane, steps}, outer));
  const BlockRef parts = s.rfactor(lane, -1);

  const OwnLoops sums = own_loops(s, block);
  const auto [vectors, key] = split_in_two(s, sums.spatial.back(), lanes);
  s.reorder(concatenated<LoopRef>({sums.spatial.begin(), sums.spatial.end() - 1},
                                  {vectors, sums.reduction.back(), key}));
  s.unroll(sums.reduction.back());
  s.vectorize(key);

  const LoopRef all_keys = outer.back();
  outer.pop_back();
  const int64_t rows = even_piece(typical_extent(s, outer.back()), kMostSums);
  const auto [tiles, member] = split_in_two(s, outer.back(), rows, Tail::Peel);
  const auto [keys, neighbour] =
      split_in_two(s, all_keys, std::min<int64_t>(std::bit_floor<uint64_t>(kMostSums / rows), 4));
  outer.back() = tiles;
  outer.insert(outer.begin() + static_cast<ptrdiff_t>(task_axes), keys);
  const std::vector<LoopRef> registers = {member, neighbour, lane};
  s.reorder(concatenated(concatenated(outer, {steps}), registers));
  finish_tiles_at(s, parts, tiles, registers);
  s.unroll(steps);
  keep_in_registers(s, registers);
  return tiles;
}

}  // namespace

bool schedule_decoding(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto found = find_attention(s, block);
  const auto task_axes = found ? count_task_axes(found->attention.scores) : std::nullopt;
  if (!task_axes) return false;
  const Attention& attention = found->attention;
  const std::vector<BlockRef> all = s.get_blocks();
  const std::vector<BlockRef> blocks(std::ranges::find(all, block), std::ranges::find(all, found->mix) + 1);
  const auto has_tasks = [&](BlockRef own) {
    const auto stage = is_untouched(s, own) ? stage_of(s, own) : std::nullopt;
    return stage && stage->axes.size() > *task_axes;
  };
  if (!std::ranges::all_of(blocks, has_tasks) || attention.mix.stage.axes.size() < *task_axes + 2)
    return false;

  // Whether the stages agree on their tasks is for `merge` to prove.
  return try_steps(s, [&](Schedule& t) {
    auto outer =
        map(blocks, [&](BlockRef own) { return leading_loops(own_loops(t, own).spatial, *task_axes); });
    const LoopRef reads_keys =
        multiply_along_depth(t, block, *task_axes, lanes_for(attention.scores.stage, target));
    // The first product is now two blocks: the parts, in its old loops, and then their sums.
    outer.insert(outer.begin() + 1, leading_loops(t.get_loops(block), *task_axes));
    for (const BlockRef own : std::span(blocks).subspan(1, blocks.size() - 2))
      vectorize_block(t, own, target);
    // Unrolled, one trip of the loop has enough cache lines to prefetch from several places at once.
    const auto [reads_values, step] =
        split_in_two(t, multiply_in_place(t, found->mix, attention.mix, target), kKeysInTrip);
    t.unroll(step);
    const LoopRef tasks =
        t.merge(map(outer, [&](const std::vector<LoopRef>& loops) { return as_one(t, loops); }));
    t.prefetch(tasks, attention.mix.right.buffer(), 0, reads_keys);
    t.prefetch(tasks, attention.scores.right.buffer(), 1, reads_values);
    parallelize(t, {tasks}, work_of(attention.scores.stage));
  });
}

}  // namespace kiln::cpu
