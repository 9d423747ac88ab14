// A product, then work along its rows, then a product of those rows, where `attend_in_tiles` has not
// rewritten them: the weights are an output, or the work between is no softmax. Each part is scheduled as it
// would be alone, in strips of 16 rows, and the strip loops are merged into one over groups. The scores then
// never leave shared memory. Rows too long for that are left to the other rules.
#include "arith/analyzer.h"
#include "support/containers.h"
#include "support/integer.h"
#include "targets/gpu/rules.h"
#include "targets/gpu/rules/reduction.h"
#include "targets/gpu/rules/shared_tiles.h"

namespace kiln::gpu {
namespace {

constexpr GroupTile kPlainTile = {{16, 64, 16}, 2, 4};
constexpr GroupTile kTensorCoreTile = {{16, 64, 32}, 16, 16, true};

/// One of the two contractions, with its tile.
struct Part {
  BlockRef block;
  const Contraction& product;
  GroupTile tile;
};

Part part_of(BlockRef block, const Contraction& product, const TargetInfo& target) {
  return {block, product, find_dot(product, kWarp, target) != nullptr ? kTensorCoreTile : kPlainTile};
}

bool fits(const Part& first, const Part& second, const TargetInfo& target) {
  const int64_t longest = Analyzer().range(element_count(extents_of(first.product.columns()))).max;
  const int64_t per_score =
      size_of(first.product.stage.output().dtype()) + size_of(second.product.left.load.dtype());
  // Its copies do not run ahead, so several groups must share a unit to hide them.
  constexpr int64_t kMostSharedBytes = 48 << 10;
  const int64_t room = std::min(target.shared_bytes, kMostSharedBytes) -
                       first.tile.operand_bytes(first.product) - second.tile.operand_bytes(second.product);
  return first.tile.warps() * kWarp <= target.max_threads &&
         longest < room / (first.tile.shape.rows * per_score);
}

/// Returns the one loop over batches and strips.
LoopRef multiply_in_strips(Schedule& s, const Part& part, const TargetInfo& target) {
  const TileLoops tiles =
      compute_in_shared_tiles(s, part.block, part.product, part.tile, Finish::InRegisters, target);
  return as_one(s, concatenated(tiles.batch, {tiles.rows}));
}

}  // namespace

bool schedule_attention(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto found = target.has_fast_shared ? find_attention(s, block) : std::nullopt;
  if (!found || !has_tiles(found->attention.scores) || !has_tiles(found->attention.mix)) return false;
  const Part scores = part_of(found->scores, found->attention.scores, target);
  const Part mix = part_of(found->mix, found->attention.mix, target);
  if (!fits(scores, mix, target)) return false;

  // Whether the three parts agree on their rows is for `merge` to prove.
  bool is_whole = false;
  const bool is_accepted = try_steps(s, [&](Schedule& t) {
    const LoopRef first = multiply_in_strips(t, scores, target);
    const bool has_weights = t.state().has(found->weights) && is_untouched(t, found->weights);
    auto rows = has_weights ? compute_by_rows(t, found->weights, kWarp, target) : std::nullopt;
    if (!rows) return;
    const int64_t warps = scores.tile.warps();
    const auto [strips, warp, own_rows] =
        split_in_three(t, rows->back(), warps, scores.tile.shape.rows / warps);
    rows->back() = strips;
    t.bind(warp, ThreadAxis::ThreadY);
    const LoopRef second = as_one(t, *rows);
    t.bind(t.merge({first, second, multiply_in_strips(t, mix, target)}), ThreadAxis::BlockX);
    is_whole = true;
  });
  return is_accepted && is_whole;
}

}  // namespace kiln::gpu
