// A product, then work along its rows, then a product of those rows: attention. Each part is scheduled as
// it would be alone, in strips of rows, and the strip loops are merged. The matrices between the parts then
// shrink to one strip, which stays in the cache.
#include <numeric>

#include "support/containers.h"
#include "support/integer.h"
#include "targets/choices.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"
#include "targets/cpu/rules/reduction.h"
#include "targets/cpu/rules/tiled_product.h"

namespace kiln::cpu {
namespace {

struct Product {
  BlockRef block;
  Contraction contraction;
  RegisterTile tile;
};

std::optional<Product> match_product(const Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto stage = is_untouched(s, block) ? stage_of(s, block) : std::nullopt;
  const auto c = stage ? match_contraction(*stage) : std::nullopt;
  if (!c || c->inner_row_axes.empty()) return std::nullopt;
  return Product{block, *c, rank_tiles(*c, target).front()};
}

/// The first product after `block` that depends on it.
std::optional<Product> next_product(const Schedule& s, BlockRef block, const TargetInfo& target) {
  for (const BlockRef later : dependents_of(s, block)) {
    if (auto product = match_product(s, later, target)) return product;
  }
  return std::nullopt;
}

/// Whole tiles of both products, and few enough that two strips take a third of the cache.
int64_t rows_per_strip(Schedule& s, const Product& first, const Product& second, const TargetInfo& target) {
  const Contraction& c = first.contraction;
  const int64_t row_bytes = typical(c.extent_of({c.column_axis})) * size_of(c.stage.output().dtype());
  const int64_t fitting = target.l2_bytes / 6 / std::max<int64_t>(row_bytes, 1);
  const int64_t unit = std::lcm(first.tile.rows, second.tile.rows);
  const int64_t units = std::max<int64_t>(ceil_div(typical(c.extent_of(c.inner_row_axes)), unit), 1);
  const int64_t best = even_piece(units, std::max<int64_t>(fitting / unit, 1));
  return unit * choose_afresh(s, "strip", scaled_options(best, 1, units));
}

/// Returns the one loop over batches and strips.
LoopRef multiply_in_strips(Schedule& s, const Product& product, int64_t strip, const TargetInfo& target) {
  const TiledProduct tiled(s, product.block, product.contraction, product.tile, target);
  const std::vector<LoopRef> strips = tiled.group_row_tiles(s, strip / product.tile.rows);
  tiled.run_in_order(s, {strips[0], tiled.panels, strips[1]});
  return as_one(s, concatenated(tiled.batch, {strips[0]}));
}

/// Every strip reads the whole of the other operand, so that is laid out once, before them all.
void pack_once(Schedule& s, const Product& product, const TargetInfo& target) {
  if (packed_width(product.contraction)) return;
  const BlockRef copy = s.reindex(product.block, product.contraction.panel->buffer());
  s.storage_align(copy, -2, lanes_for(product.contraction.stage, target), 0);
}

}  // namespace

bool schedule_attention(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto first = match_product(s, block, target);
  const auto second = first ? next_product(s, block, target) : std::nullopt;
  if (!second) return false;
  const std::vector<Site> writers = s.state().writers_of(second->contraction.scalars->buffer());
  if (writers.size() != 1) return false;
  const BlockRef middle = ref_of(writers[0].block());
  const int64_t strip = rows_per_strip(s, *first, *second, target);

  // Whether the three parts agree on their rows is for `merge` to prove.
  bool has_rows = false;
  const bool is_accepted = try_steps(s, [&](Schedule& t) {
    const LoopRef scores = multiply_in_strips(t, *first, strip, target);
    const bool is_map = is_untouched(t, middle) && stage_of(t, middle) && stage_of(t, middle)->is_map();
    auto rows = is_map ? compute_by_rows(t, middle, target) : std::nullopt;
    has_rows = rows.has_value();
    if (!has_rows) return;
    rows->loops.back() = t.split(rows->loops.back(), {std::nullopt, strip})[0];
    const LoopRef weights = as_one(t, rows->loops);
    const LoopRef strips = t.merge({scores, weights, multiply_in_strips(t, *second, strip, target)});
    pack_once(t, *first, target);
    pack_once(t, *second, target);
    t.parallel(strips);
  });
  return is_accepted && has_rows;
}

}  // namespace kiln::cpu
