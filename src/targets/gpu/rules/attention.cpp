// A product, then work along its rows, then a product of those rows: attention. Each part is scheduled as
// it would be alone, in strips of rows, and the strip loops are merged into one over groups. The scores then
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

struct Part {
  BlockRef block;
  Product product;
  GroupTile tile;
};

std::optional<Part> match_part(const Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto stage = is_untouched(s, block) ? stage_of(s, block) : std::nullopt;
  const auto product = stage ? match_product(*stage) : std::nullopt;
  if (!product || product->is_vector()) return std::nullopt;
  return Part{block, *product, suits_tensor_cores(*product, target) ? kTensorCoreTile : kPlainTile};
}

/// The first product after `block` that depends on it.
std::optional<Part> next_part(const Schedule& s, BlockRef block, const TargetInfo& target) {
  for (const BlockRef later : dependents_of(s, block)) {
    if (auto part = match_part(s, later, target)) return part;
  }
  return std::nullopt;
}

bool fits(const Part& first, const Part& second, const TargetInfo& target) {
  const int64_t longest = Analyzer().range(element_count(extents_of(first.product.columns))).max;
  const int64_t per_score =
      size_of(first.product.stage.output().dtype()) + size_of(second.product.left.dtype());
  const int64_t room = target.shared_bytes - first.tile.shared_bytes(first.product, 1) -
                       second.tile.shared_bytes(second.product, 1);
  return first.tile.warps() * kWarp <= target.max_threads &&
         longest < room / (first.tile.shape.rows * per_score);
}

/// Returns the one loop over batches and strips.
LoopRef multiply_in_strips(Schedule& s, const Part& part, const TargetInfo& target) {
  const TileLoops tiles = compute_in_shared_tiles(s, part.block, part.product, part.tile, 1, true, target);
  return as_one(s, concatenated(tiles.batch, {tiles.rows}));
}

}  // namespace

bool schedule_attention(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto first = target.has_fast_shared ? match_part(s, block, target) : std::nullopt;
  const auto second = first ? next_part(s, block, target) : std::nullopt;
  if (!second || !fits(*first, *second, target)) return false;
  const std::vector<Site> writers = s.state().writers_of(second->product.left->buffer());
  if (writers.size() != 1) return false;
  const BlockRef middle = ref_of(writers[0].block());

  // Whether the three parts agree on their rows is for `merge` to prove.
  bool is_whole = false;
  const bool is_accepted = try_steps(s, [&](Schedule& t) {
    const LoopRef scores = multiply_in_strips(t, *first, target);
    const bool is_map = t.state().has(middle) && is_untouched(t, middle) && stage_of(t, middle) &&
                        stage_of(t, middle)->is_map();
    auto rows = is_map ? compute_by_rows(t, middle, kWarp, target) : std::nullopt;
    if (!rows) return;
    const int64_t warps = first->tile.warps();
    const auto strip = t.split(rows->back(), {std::nullopt, warps, first->tile.shape.rows / warps});
    rows->back() = strip[0];
    t.bind(strip[1], ThreadAxis::ThreadY);
    const LoopRef weights = as_one(t, *rows);
    t.bind(t.merge({scores, weights, multiply_in_strips(t, *second, target)}), ThreadAxis::BlockX);
    is_whole = true;
  });
  return is_accepted && is_whole;
}

}  // namespace kiln::gpu
