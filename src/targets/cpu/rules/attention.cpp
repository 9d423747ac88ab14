// A product, then work along its rows, then a product of those rows: attention. Each part is scheduled as
// it would be alone, in strips of rows, and the strip loops are merged. The matrices between the parts then
// shrink to one strip, which stays in the cache.
#include <numeric>

#include "compute/dot.h"
#include "support/containers.h"
#include "support/integer.h"
#include "targets/choices.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"
#include "targets/cpu/rules/reduction.h"
#include "targets/cpu/rules/tiled_product.h"

namespace kiln::cpu {
namespace {

/// One of the two contractions, with its tile.
struct Part {
  BlockRef block;
  const Contraction& product;
  RegisterTile tile;
};

bool has_tiles(const Contraction& product) { return has_column_vectors(product) && !product.rows().empty(); }

/// Whole tiles of both products, and few enough that two strips take a third of the cache.
int64_t rows_per_strip(Schedule& s, const Part& scores, const Part& mix, const TargetInfo& target) {
  const Contraction& product = scores.product;
  const int64_t row_bytes = typical(vector_axis(product).extent) * size_of(product.stage.output().dtype());
  const int64_t fitting = target.l2_bytes / 6 / std::max<int64_t>(row_bytes, 1);
  const int64_t unit = std::lcm(scores.tile.rows, mix.tile.rows);
  const int64_t units = std::max<int64_t>(ceil_div(typical_count(row_axes_of(product).inner), unit), 1);
  const int64_t best = even_piece(units, std::max<int64_t>(fitting / unit, 1));
  return unit * choose_afresh(s, "strip", scaled_options(best, 1, units));
}

/// Returns the one loop over batches and strips.
LoopRef multiply_in_strips(Schedule& s, const Part& part, int64_t strip, const TargetInfo& target) {
  const TiledProduct tiled(s, part.block, part.product, part.tile, target);
  const auto [strips, row_tiles] = tiled.group_row_tiles(s, strip / part.tile.rows);
  tiled.run_in_order(s, {strips, tiled.panels, row_tiles});
  return as_one(s, concatenated(tiled.batch, {strips}));
}

/// Every strip reads the whole of the other operand, so that is laid out once, before them all.
void pack_once(Schedule& s, const Part& part, const TargetInfo& target) {
  if (part.product.right.panel_width() || dot_group(part.product)) return;
  const BlockRef copy = copy_right_operand(s, part.block, part.product);
  s.storage_align(copy, -2, lanes_for(part.product.stage, target), 0);
}

}  // namespace

bool schedule_attention(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto found = find_attention(s, block);
  if (!found || !has_tiles(found->attention.scores) || !has_tiles(found->attention.mix)) return false;
  const Part scores{found->scores, found->attention.scores,
                    rank_tiles(found->attention.scores, target).front()};
  const Part mix{found->mix, found->attention.mix, rank_tiles(found->attention.mix, target).front()};
  const int64_t strip = rows_per_strip(s, scores, mix, target);

  // Whether the three parts agree on their rows is for `merge` to prove.
  bool has_rows = false;
  const bool is_accepted = try_steps(s, [&](Schedule& t) {
    const LoopRef first = multiply_in_strips(t, scores, strip, target);
    auto rows = is_untouched(t, found->weights) ? compute_by_rows(t, found->weights, target) : std::nullopt;
    has_rows = rows.has_value();
    if (!has_rows) return;
    rows->loops.back() = split_in_two(t, rows->loops.back(), strip).front();
    const LoopRef second = as_one(t, rows->loops);
    const LoopRef strips = t.merge({first, second, multiply_in_strips(t, mix, strip, target)});
    pack_once(t, scores, target);
    pack_once(t, mix, target);
    t.parallel(strips);
  });
  return is_accepted && has_rows;
}

}  // namespace kiln::cpu
