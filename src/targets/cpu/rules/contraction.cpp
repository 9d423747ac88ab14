// Matmul and convolution. A tile of sums stays in registers while it runs down a panel of the wide
// operand; the tiles are ordered so that whichever operand is reused stays in the second-level cache.
#include "schedule/footprint.h"
#include "support/containers.h"
#include "support/integer.h"
#include "targets/choices.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"
#include "targets/cpu/rules/tiled_product.h"

namespace kiln::cpu {
namespace {

bool choose_whether(Schedule& s, std::string_view name, bool is_likely) {
  return choose_afresh(s, name, {is_likely ? 1 : 0, is_likely ? 0 : 1}) == 1;
}

/// How the operands compare with the cache.
struct Operands {
  int64_t panels_bytes;
  int64_t row_tile_bytes;
  int64_t row_tiles;

  Operands(const Contraction& c, const RegisterTile& tile) {
    const int64_t inner_rows = typical(c.extent_of(c.inner_row_axes));
    row_tiles =
        std::max<int64_t>(typical(c.extent_of(c.outer_row_axes)) * ceil_div(inner_rows, tile.rows), 1);
    panels_bytes = typical(c.depth() * c.extent_of({c.column_axis})) * size_of(c.panel.dtype());
    // Constant weights come from memory, whichever batch they belong to.
    if (packed_width(c)) {
      panels_bytes = typical(element_count(c.panel->buffer().shape())) * size_of(c.panel.dtype());
    }
    // A window reads most elements several times, so its rows take less room than their depth says.
    const int64_t whole = typical(element_count(c.scalars->buffer().shape())) / row_tiles;
    row_tile_bytes =
        std::max<int64_t>(std::min(typical(c.depth()) * tile.rows, whole), 1) * size_of(c.scalars.dtype());
  }

  bool panels_stay_cached(const TargetInfo& target) const { return panels_bytes <= target.l2_bytes / 4; }

  /// How many row tiles sweep a panel before the next panel's turn.
  int64_t row_tiles_per_sweep(const TargetInfo& target) const {
    return even_piece(row_tiles, std::max<int64_t>(target.l2_bytes / 2 / row_tile_bytes, 8));
  }
};

/// A panel that is not constant is copied where that makes it contiguous, or where enough rows reuse it.
bool needs_packing(const Contraction& c, const Operands& operands, const TargetInfo& target) {
  if (packed_width(c)) return false;
  const bool is_compact =
      typical(element_count(c.panel->buffer().shape())) * size_of(c.panel.dtype()) <= target.l1_bytes;
  return !c.has_contiguous_panel() || (operands.row_tiles >= 4 && !is_compact);
}

/// Copies one panel in each iteration of `loop`, unless the operand cannot be copied.
bool try_packing(Schedule& s, BlockRef block, const Contraction& c, LoopRef loop, int64_t lanes) {
  return try_steps(s, [&](Schedule& t) {
    const BlockRef copy = t.reindex(block, c.panel->buffer());
    t.compute_at(copy, loop);
    std::vector<LoopRef> loops = own_loops(t, copy).spatial;
    const LoopRef vectors = split_off_vector(t, loops.back(), lanes);
    loops.pop_back();
    // A transposing copy uses up the cache lines of one vector's rows before it takes the next.
    if (!c.has_contiguous_panel()) t.reorder(concatenated({vectors}, loops));
  });
}

/// Counting and prefetching take a dozen instructions a turn, which the multiply-adds of a small tile do not
/// hide. So a turn takes several steps. Returns the loop over the turns.
LoopRef unroll_steps(Schedule& s, LoopRef steps, int64_t multiply_adds) {
  constexpr int64_t kSmallTile = 12;
  constexpr int64_t kLeastTurns = 8;
  const int64_t count = s.describe(steps).extent.as_int().value_or(0);
  std::vector<int64_t> factors = {1};
  for (const int64_t factor : {2, 4}) {
    if (count % factor != 0 || count < kLeastTurns * factor) break;
    factors.insert(multiply_adds <= kSmallTile ? factors.begin() : factors.end(), factor);
  }
  const int64_t factor = choose_afresh(s, "unroll", factors);
  if (factor == 1) return steps;
  const std::vector<LoopRef> parts = s.split(steps, {std::nullopt, factor});
  s.unroll(parts[1]);
  return parts[0];
}

/// A tile's rows are short streams, which the hardware does not learn in time. So what is too large to be in
/// the cache already is fetched a tile ahead.
void prefetch_rows(Schedule& s, LoopRef row_tiles, LoopRef spread_to, const Contraction& c,
                   const TargetInfo& target) {
  const Site loop = s.state().find(row_tiles);
  for (const Buffer& tensor : s.state().function().parameters()) {
    const auto bytes = [&](const Expr& elements) { return typical(elements) * size_of(tensor.dtype()); };
    const int64_t size = bytes(element_count(tensor.shape()));
    if (tensor == c.panel->buffer() || size <= target.l2_bytes / 4) continue;
    if (!choose_whether(s, "prefetch_rows", size > 2 * target.l2_bytes)) continue;
    const auto footprint = footprint_of(loop, tensor);
    if (footprint && is_const(footprint->elements()) && bytes(footprint->elements()) <= target.l1_bytes) {
      try_steps(s, [&](Schedule& t) { t.prefetch(row_tiles, tensor, 1, spread_to); });
    }
  }
}

}  // namespace

bool schedule_contraction(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto stage = stage_of(s, block);
  const auto c = stage ? match_contraction(*stage) : std::nullopt;
  if (!c) return false;
  const RegisterTile tile = choose_tile(s, *c, target);
  const int64_t lanes = lanes_for(*stage, target);
  const Operands operands(*c, tile);
  const bool packs = needs_packing(*c, operands, target);
  // With one row nothing would reuse the copy: such a product is better reduced along its rows.
  if (packs && c->inner_row_axes.empty()) return false;

  TiledProduct product(s, block, *c, tile, target);
  LoopRef panels = product.panels;

  // Small weights stay cached while each row tile visits them all. Otherwise a panel is swept by as many
  // row tiles as stay cached.
  std::vector<LoopRef> outer = concatenated(product.row_tiles, {panels});
  const bool sweeps = packs || choose_whether(s, "sweep", !operands.panels_stay_cached(target));
  if (sweeps) {
    const int64_t per_sweep = choose_afresh(
        s, "sweep_tiles", scaled_options(operands.row_tiles_per_sweep(target), 1, operands.row_tiles));
    outer = concatenated({panels}, product.row_tiles);
    if (per_sweep < operands.row_tiles) {
      const std::vector<LoopRef> sweep = product.group_row_tiles(s, per_sweep);
      outer = {sweep[0], panels, sweep[1]};
    }
  }
  product.run_in_order(s, outer);

  auto steps = filter(product.reduction, [&](LoopRef loop) { return !is_unit(s, loop); });
  if (!steps.empty()) steps.back() = unroll_steps(s, steps.back(), tile.rows * tile.columns / lanes);
  if (packs && try_packing(s, block, *c, panels, lanes)) {
    outer.erase(std::ranges::find(outer, panels) + 1, outer.end());
  } else if (sweeps && packed_width(*c) && !steps.empty()) {
    // The sweep over one panel hides the fetch of the next, which may be the next batch's first.
    if (outer[0] == panels) {
      outer[0] = panels = as_one(s, concatenated(std::exchange(product.batch, {}), {panels}));
    }
    const int64_t distance = choose_afresh(s, "prefetch", {1, 0, 2});
    if (distance > 0) s.prefetch(panels, c->panel->buffer(), distance, steps.back());
  }
  if (!packs && !steps.empty()) {
    prefetch_rows(s, sweeps ? outer.back() : outer[outer.size() - 2], steps.back(), *c, target);
  }
  parallelize(s, concatenated(product.batch, outer), work_of(*stage) / 4);
  return true;
}

}  // namespace kiln::cpu
