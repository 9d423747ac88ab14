// Matmul and convolution, and any other contraction with columns. A tile of sums stays in registers while it
// runs down a panel of the right operand, and the epilogue runs before it leaves them. The tiles are ordered
// so that whichever operand is reused stays in the second-level cache. Small weights stay there whole:
//
//     for row_tile: for panel: for step: multiply
//
// Large ones are swept, a panel at a time, by as many row tiles as stay cached:
//
//     for group: for panel: for row_tile in group: for step: multiply, and prefetch the next panel
//
// Weights that are inputs, or that many rows would each have to decode, are copied a panel at a time.
#include <map>
#include <numeric>
#include "compute/dot.h"
#include "schedule/footprint.h"
#include "support/containers.h"
#include "support/integer.h"
#include "targets/choices.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"
#include "targets/cpu/rules/tiled_product.h"
#include "targets/cpu/small_codes.h"

namespace kiln::cpu {
namespace {

/// A loop of so few steps, such as a row of taps, takes as long to start as to run.
constexpr int64_t kFewSteps = 3;
/// With so few multiply-adds in a step, its loads leave no slots idle.
constexpr int64_t kSmallTile = 12;

/// How the operands compare with the cache.
struct Footprints {
  int64_t panels_bytes;
  int64_t row_tile_bytes;
  int64_t row_tiles;
  /// The same at ample sizes, which is more if the rows are open.
  int64_t most_row_tiles;
  int64_t result_bytes;

  Footprints(const Contraction& product, const RegisterTile& tile)
      : result_bytes(typical(bytes_of(product.stage.output()))) {
    const RowAxes rows = row_axes_of(product);
    const int64_t depth = typical_count(product.steps());
    row_tiles = std::max<int64_t>(
        ceil_div(typical_count(rows.outer), tile.lines) * ceil_div(typical_count(rows.inner), tile.rows), 1);

    most_row_tiles = std::max(
        row_tiles, ceil_div(ample(element_count(extents_of(product.rows()))), tile.rows * tile.lines));
    const Operand& right = product.right;
    panels_bytes =
        typical_count(concatenated(product.steps(), {vector_axis(product)})) * size_of(right.load.dtype());
    // Constant weights come from memory, whichever batch they belong to.
    if (right.panel_width()) panels_bytes = typical(bytes_of(right.buffer()));

    // A window reads most elements several times, so its rows take less room than their depth says.
    const Buffer& left = product.left.buffer();
    const int64_t share = typical(element_count(left.shape())) / row_tiles;
    row_tile_bytes =
        std::max<int64_t>(std::min(depth * tile.rows * tile.lines, share), 1) * size_of(left.dtype());
  }

  bool has_open_rows() const { return most_row_tiles > row_tiles; }

  bool panels_stay_cached(const TargetInfo& target) const { return panels_bytes <= target.l2_bytes / 4; }

  /// AMX multiplies faster than weights arrive from the second-level cache, and only a sweep can prefetch
  /// them. But a sweep comes back to each row of the result for each panel, so it pays only if the result
  /// stays cached.
  bool would_wait_for_panels(const TargetInfo& target) const {
    return panels_bytes > target.l1_bytes / 2 && result_bytes <= target.l2_bytes / 2;
  }

  /// How many row tiles sweep a panel before the next panel's turn.
  /// Each sweep makes its own copy, if there is one, and enough tiles must share the cost of that.
  int64_t row_tiles_per_sweep(const TargetInfo& target, bool copies) const {
    const int64_t fewest = copies ? 48 : 8;
    const int64_t cached = std::max<int64_t>(target.l2_bytes / 2 / row_tile_bytes, fewest);
    return has_open_rows() ? cached : even_piece(row_tiles, cached);
  }
};

bool has_contiguous_panel(const Contraction& product) {
  const Operand& right = product.right;
  return right.panel_width() || stride_of(product.stage, right.load, vector_axis(product).var) == 1;
}

/// Whether copying would cost the instruction for four-bit factors. That is used only where the code
/// generator can see that they are small, and in a copy of these it could not.
bool would_lose_small_factors(const Contraction& product, const TargetInfo& target) {
  return !is_small_code(product.right.narrow_value()) &&
         std::ranges::any_of(target.dot_instructions, [&](const DotInstruction& dot) {
           return dot.left == product.left.narrow_value().dtype() && traits(dot.right).bits < 8;
         });
}

/// A panel is copied where that makes it contiguous, or where enough rows then share the work of gathering or
/// decoding it. Few rows decode it in registers, as it streams by.
bool needs_copying(const Contraction& product, const Footprints& footprints, const TargetInfo& target) {
  const Operand& right = product.right;
  const bool is_reused = footprints.row_tiles >= 4;
  if (dot_group(product))
    return right.is_decoded() && is_reused && !would_lose_small_factors(product, target);
  if (right.is_decoded() && is_reused) return true;
  if (right.panel_width()) return false;
  return !has_contiguous_panel(product) || (is_reused && typical(bytes_of(right.buffer())) > target.l1_bytes);
}

/// The code generator turns strided loads of neighbouring columns into a transpose in registers. To give it
/// those, a transposing copy takes its steps in the order that they have in the source, with a square's worth
/// unrolled. `loops` end with the copy's loops over the steps.
void unroll_squares(Schedule& s, const Contraction& product, const std::vector<LoopRef>& loops,
                    int64_t lanes) {
  constexpr int64_t kMostUnrolled = 32;
  const std::vector<Axis> steps = axes_used(product.right.load, product.stage.reduce_axes());
  if (loops.size() < steps.size()) return;
  std::multimap<int64_t, LoopRef> by_stride;
  for (size_t i = 0; i < steps.size(); ++i) {
    const int64_t stride = stride_of(product.stage, product.right.load, steps[i].var).value_or(0);
    by_stride.emplace(std::abs(stride), loops[loops.size() - steps.size() + i]);
  }
  std::vector<LoopRef> run;
  std::vector<LoopRef> others;
  int64_t length = 1;
  for (const auto& [stride, loop] : by_stride) {
    const auto extent = s.describe(loop).extent.as_int();
    const bool runs_on = stride == length && extent;
    std::vector<LoopRef>& side = runs_on ? run : others;
    side.insert(side.begin(), loop);
    if (runs_on) length *= *extent;
  }
  if (length == 1) return;
  s.reorder(concatenated(others, run));
  if (length <= kMostUnrolled) {
    for (const LoopRef loop : run) s.unroll(loop);
  } else {
    s.unroll(split_in_two(s, as_one(s, run), lanes, Tail::Peel)[1]);
  }
}

/// Copies one panel in each iteration of `loop`, unless the operand cannot be copied.
bool try_copying(Schedule& s, BlockRef block, const Contraction& product, LoopRef loop, int64_t lanes) {
  return try_steps(s, [&](Schedule& t) {
    const BlockRef copy = copy_right_operand(t, block, product);
    t.compute_at(copy, loop);
    std::vector<LoopRef> loops = own_loops(t, copy).spatial;
    if (const auto group = dot_group(product)) {
      const std::vector<LoopRef> interleaved(loops.end() - 2, loops.end());
      t.unroll(split_off_vector(t, t.fuse(interleaved), lanes * typical_count({*group})));
      // The groups that share a byte then share its load.
      const LoopRef groups = loops[loops.size() - 3];
      t.unroll(split_in_two(t, groups, std::gcd(typical_extent(t, groups), 4))[1]);
      return;
    }
    const LoopRef vectors = split_off_vector(t, loops.back(), lanes);
    loops.pop_back();
    if (has_contiguous_panel(product)) return;
    // A transposing copy uses up the cache lines of one vector's rows before it takes the next, a square at a
    // time.
    t.reorder(concatenated({vectors}, loops));
    if (!product.right.is_decoded()) unroll_squares(t, product, loops, lanes);
  });
}

/// Counting and prefetching take a dozen instructions a turn, which the multiply-adds of a small tile do not
/// hide. So a turn takes several steps. Returns the loop over the turns.
LoopRef unroll_steps(Schedule& s, LoopRef steps, int64_t multiply_adds) {
  constexpr int64_t kLeastTurns = 8;
  const int64_t count = s.describe(steps).extent.as_int().value_or(0);
  std::vector<int64_t> factors = {1};
  for (const int64_t factor : {2, 4}) {
    if (count % factor != 0 || count < kLeastTurns * factor) break;
    factors.insert(multiply_adds <= kSmallTile ? factors.begin() : factors.end(), factor);
  }
  const int64_t factor = choose_afresh(s, "unroll", factors);
  if (factor == 1) return steps;
  const auto [turns, within] = split_in_two(s, steps, factor);
  s.unroll(within);
  return turns;
}

/// Whether one row reads at a step what another reads at the next, as the taps of a filter's gradient do. If
/// such steps were unrolled, LLVM would keep those elements in registers, and spill the sums.
bool rows_share_steps(const Contraction& product) {
  return uses(vars_of(product.window), product.steps().back().var);
}

/// A tile's rows are short streams, which the hardware's prefetcher does not learn in time. So each tensor
/// that is too large to be cached already is fetched a tile ahead, a little in each iteration of `spread_to`.
void prefetch_rows(Schedule& s, LoopRef row_tiles, LoopRef spread_to, const std::vector<Buffer>& left_out,
                   int64_t cached_bytes, const TargetInfo& target) {
  const Site loop = s.state().find(row_tiles);
  for (const Buffer& tensor : s.state().function().parameters()) {
    const auto bytes = [&](const Expr& elements) { return typical(elements) * size_of(tensor.dtype()); };
    const int64_t size = ample(bytes_of(tensor));
    if (contains(left_out, tensor) || size <= target.l2_bytes / 4) continue;
    if (!choose_whether(s, "prefetch_rows", size > cached_bytes)) continue;
    const auto footprint = footprint_of(loop, tensor);
    if (footprint && is_const(footprint->elements()) && bytes(footprint->elements()) <= target.l1_bytes) {
      try_steps(s, [&](Schedule& t) { t.prefetch(row_tiles, tensor, 1, spread_to); });
    }
  }
}

/// The sweep over one panel hides the fetch of the next. Scales lie in panels too, and are fetched alike.
void prefetch_weights(Schedule& s, BlockRef block, const Contraction& product, LoopRef panels,
                      LoopRef steps) {
  const int64_t distance = choose_afresh(s, "prefetch", {1, 0, 2});
  if (distance == 0) return;
  std::vector<Buffer> weights = {product.right.buffer()};
  for (const Buffer& input : s.describe(block).reads) {
    if (input->panel_width) append_unique(weights, input);
  }
  for (const Buffer& tensor : weights) s.prefetch(panels, tensor, distance, steps);
}

/// Where weights have a scale for each block of steps, one stage takes the integer sums of each block, and a
/// second scales and adds them. Given the first, this returns the second, and the contraction that the two
/// make together. The rule tiles the second, and computes the first in each of its steps.
std::optional<std::pair<BlockRef, Contraction>> sum_of_blocks_after(const Schedule& s, BlockRef block) {
  const std::vector<BlockRef> readers = s.get_consumers(block);
  const auto sum =
      readers.size() == 1 && is_untouched(s, readers[0]) ? stage_of(s, readers[0]) : std::nullopt;
  const auto whole = sum ? match_sum_of_blocks(stage_of(s, block).value(), *sum) : std::nullopt;
  return whole ? std::optional(std::pair(readers[0], *whole)) : std::nullopt;
}

}  // namespace

bool schedule_matmul(Schedule& s, BlockRef block, const TargetInfo& target) {
  auto product = matrix_product_of(s, block);
  if (!product || !has_column_vectors(*product)) return false;
  std::optional<BlockRef> part;
  if (const auto sum = sum_of_blocks_after(s, block)) {
    part = std::exchange(block, sum->first);
    product = sum->second;
  }
  const RegisterTile tile = choose_tile(s, *product, target);
  const int64_t lanes = lanes_for(product->stage, target);
  const Footprints footprints(*product, tile);
  const bool copies = needs_copying(*product, footprints, target);
  // With one row nothing would reuse the copy: such a product is better reduced along its rows.
  if (copies && product->rows().empty()) return false;

  TiledProduct tiled(s, block, *product, tile, target);
  LoopRef panels = tiled.panels;
  // Small weights stay cached while each row tile visits them all. Otherwise a panel is swept by as many
  // row tiles as stay cached.
  std::vector<LoopRef> outer = concatenated(tiled.row_tiles, {panels});
  LoopRef row_tiles = tiled.row_tiles.back();
  const bool in_tiles = tile.depth > 0;
  const bool is_likely_to_sweep =
      !footprints.panels_stay_cached(target) || (in_tiles && footprints.would_wait_for_panels(target));
  const bool sweeps = copies || choose_whether(s, "sweep", is_likely_to_sweep);
  if (sweeps) {
    const int64_t per_sweep = choose_afresh(
        s, "sweep_tiles",
        scaled_options(footprints.row_tiles_per_sweep(target, copies && !product->right.is_decoded()), 1,
                       footprints.most_row_tiles));
    outer = concatenated({panels}, tiled.row_tiles);
    if (per_sweep < footprints.most_row_tiles) {
      const auto [groups, within] =
          tiled.group_row_tiles(s, per_sweep, footprints.has_open_rows() ? Tail::Fit : Tail::Guard);
      outer = {groups, panels, within};
      row_tiles = within;
    }
  }
  tiled.run_in_order(s, outer);

  // Unroll the innermost steps.
  const int64_t multiply_adds = tile.rows * tile.columns / lanes;
  auto steps = filter(tiled.reduction, [&](LoopRef loop) { return !is_unit(s, loop); });
  if (part) {
    compute_part_in(s, *part, tiled);
  } else if (steps.size() > 1 && !in_tiles && is_short(s, steps.back(), kFewSteps)) {
    s.unroll(steps.back());
    steps.pop_back();
  } else if (!steps.empty() && !in_tiles && !rows_share_steps(*product)) {
    steps.back() = unroll_steps(s, steps.back(), multiply_adds);
  }
  // Bring in the right operand: copy each panel, or prefetch the next one.
  if (copies && try_copying(s, part.value_or(block), *product, panels, lanes)) {
    outer.erase(std::ranges::find(outer, panels) + 1, outer.end());
    if (!product->right.is_decoded() && !steps.empty() && !footprints.panels_stay_cached(target)) {
      try_steps(s, [&](Schedule& t) { t.prefetch(panels, product->right.buffer(), 1, steps.back()); });
    }
  } else if (sweeps && product->right.panel_width() && !steps.empty()) {
    // The next panel may be the next batch's first.
    if (outer.front() == panels) {
      outer.front() = panels = as_one(s, concatenated(std::exchange(tiled.batch, {}), {panels}));
    }
    prefetch_weights(s, block, *product, panels, steps.back());
  }
  // Prefetch the rows of the other tensors.
  const int64_t cached_bytes = in_tiles ? target.l2_bytes / 2 : 2 * target.l2_bytes;
  std::vector<Buffer> left_out = {product->right.buffer()};
  // Every panel would fetch the same rows again, and tile registers leave no idle slots for that.
  if (in_tiles && sweeps) left_out.push_back(product->left.buffer());
  // A sum of blocks has several small operands, which stay cached from panel to panel.
  if (part) left_out = s.state().function().inputs;
  // Every step pays for a prefetch, while a tile waits for its rows only once, so a deep product is better
  // off without.
  constexpr int64_t kDeep = 1024;
  const bool is_deep = !in_tiles && typical_count(product->steps()) >= kDeep;
  const bool is_busy = sweeps && multiply_adds <= kSmallTile && !part;
  if ((!copies || part) && !steps.empty() && !is_deep && !is_busy)
    prefetch_rows(s, row_tiles, steps.back(), left_out, cached_bytes, target);
  parallelize(s, concatenated(tiled.batch, outer), work_of(product->stage) / 4);
  return true;
}

}  // namespace kiln::cpu
