// A product and the window after it, which `chain_windows` has cut into the same strips. Each is scheduled as
// it would be alone, and the loops over the strips are merged. The picture between them shrinks to one strip.
#include "support/containers.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"
#include "targets/cpu/rules/tiled_product.h"
#include "targets/cpu/rules/window.h"

namespace kiln::cpu {
namespace {

/// The window that the block's result reaches through maps alone.
std::optional<BlockRef> window_after(const Schedule& s, BlockRef block) {
  while (!contains(s.get_output_blocks(), block) && s.get_consumers(block).size() == 1) {
    block = s.get_consumers(block)[0];
    const Pattern pattern = s.describe(block).pattern;
    if (pattern != Pattern::Map)
      return pattern == Pattern::Window && is_untouched(s, block) ? std::optional(block) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace

bool schedule_chain(Schedule& s, BlockRef block, const TargetInfo& target) {
  // The images and the strips, and then lines, columns and channels.
  constexpr size_t kStripRank = 2;
  constexpr size_t kRank = kStripRank + 3;
  const auto product = matrix_product_of(s, block);
  const auto window = product && has_column_vectors(*product) ? window_after(s, block) : std::nullopt;
  if (!window || product->stage.axes.size() != kRank || stage_of(s, *window)->axes.size() != kRank)
    return false;

  const auto strips_of = [&](BlockRef own) { return leading_loops(own_loops(s, own).spatial, kStripRank); };
  // Whether the two agree on their strips is for `merge` to prove.
  return try_steps(s, [&](Schedule& t) {
    const TiledProduct tiled(t, block, *product, choose_tile(t, *product, target), target, kStripRank);
    tiled.run_in_order(t, concatenated(tiled.row_tiles, {tiled.panels}));
    const LoopRef first = t.fuse(strips_of(block));
    tile_window(t, *window, target, kStripRank);
    t.parallel(t.merge({first, t.fuse(strips_of(*window))}));
  });
}

}  // namespace kiln::cpu
