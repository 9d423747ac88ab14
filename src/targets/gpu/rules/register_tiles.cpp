// Matmul and convolution with no shared memory and no barrier, as a phone's GPU likes them. A thread keeps
// a tile of sums, and for each few steps reads a texel for each of its rows and some for its columns. The
// rows of neighbouring threads alternate, so a wave reads neighbouring texels.

#include "compute/dot.h"
#include "support/containers.h"
#include "support/integer.h"
#include "targets/choices.h"
#include "targets/gpu/rules.h"
#include "targets/gpu/rules/group_tile.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kMaxRows = 8;
constexpr int64_t kMaxSums = 64;
/// A group covers this many tiles across, so that its threads share their reads both ways in the cache.
constexpr int64_t kTilesAcross = 8;

/// In multiply-adds, for each step. Tiles that stick out of the matrix count whole.
double cost_of(const Contraction& product, const TileShape& tile, const TargetInfo& target) {
  const auto [batches, height, width] = sizes_of(product);
  const int64_t items = batches * ceil_div(height, tile.rows) * ceil_div(width, tile.columns);
  const auto sums = static_cast<double>(tile.rows * tile.columns);
  // A texel takes about as long as 16 multiply-adds. Many sums leave room for few threads to hide that.
  const double reads = 4.0 * static_cast<double>(tile.rows + tile.columns);
  const double crowding = 1 + sums * sums / 17000;
  return static_cast<double>(std::max(round_up(items, target.wave_size), threads_to_fill(target) / 2)) *
         (sums + reads) * crowding;
}

/// Reads a thread's part of an operand into registers, in vectors along one of its loops.
void fetch(Schedule& s, BlockRef copy, LoopRef loop, int64_t lanes) {
  s.compute_at(copy, loop);
  s.set_scope(copy, Scope::Local);
  std::vector<LoopRef> loops = own_loops(s, copy).spatial;
  const auto [vectors, lane] = split_in_two(s, loops.back(), lanes);
  loops.pop_back();
  for (const LoopRef own : concatenated(loops, {vectors})) {
    if (is_short(s, own, kMaxSums)) s.unroll(own);
  }
  s.vectorize(lane);
}

/// The same for the words that a dot instruction takes, of which those of neighbouring columns lie together.
void fetch_words(Schedule& s, BlockRef copy, LoopRef loop) {
  s.compute_at(copy, loop);
  s.set_scope(copy, Scope::Local);
  const auto [vectors, lane] = split_in_two(s, as_one(s, own_loops(s, copy).spatial), kCodesAtOnce);
  keep_in_registers(s, {vectors, lane});
}

/// Returns the loops over the threads and over each one's rows.
std::array<LoopRef, 2> deal_rows(Schedule& s, LoopRef rows, int64_t own) {
  const auto count = s.describe(rows).extent.as_int();
  if (count < 1) return split_in_two(s, rows, own);
  const auto [row, threads] = split_in_two(s, rows, *count / own);
  return {threads, row};
}

/// Of the tiles of sums that one thread could keep, with the steps that it reads as one vector.
TileShape choose_tile(Schedule& s, const Contraction& product, const TargetInfo& target) {
  const int64_t lanes = lanes_for(DType::F32, target);
  // The filler lanes of a pixel of three channels are not multiplied.
  const int64_t depth = product.steps().back().extent.as_int().value_or(lanes);
  const int64_t steps = has_vectors_of_steps(product) ? std::clamp<int64_t>(depth, 1, lanes) : 1;
  std::vector<TileShape> tiles;
  for (int64_t columns = lanes; columns <= 4 * lanes; columns *= 2) {
    for (int64_t rows = 1; rows <= kMaxRows && rows * columns <= kMaxSums; ++rows) {
      tiles.push_back({rows, columns, steps});
    }
  }
  tiles = cheapest_first(tiles, [&](const TileShape& tile) { return cost_of(product, tile, target); });
  narrow_by(s, "columns", tiles, &TileShape::columns);
  narrow_by(s, "rows", tiles, &TileShape::rows);
  return tiles[0];
}

/// The device's compiler unrolls as it sees fit, unless tuning finds that it pays to insist.
void unroll_steps(Schedule& s, LoopRef steps) {
  const int64_t extent = s.describe(steps).extent.as_int().value_or(1);
  const auto divides = [&](int64_t factor) { return factor == 1 || extent % factor == 0; };
  const int64_t factor = choose_afresh(s, "unroll", filter(std::to_array<int64_t>({1, 2, 4}), divides));
  if (factor > 1) s.unroll(s.split(steps, {std::nullopt, factor})[1]);
}

}  // namespace

bool schedule_register_tiles(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto product = matrix_product_of(s, block);
  if (!product || !has_tiles(*product)) return false;
  const TileShape tile = choose_tile(s, *product, target);
  const int64_t lanes = lanes_for(DType::F32, target);
  const DotInstruction* const dot = dot_group(*product) ? find_dot(*product, 1, target) : nullptr;
  inline_padding(s, block);

  return with_epilogue_if_possible(s, [&](Schedule& t, bool fuses) {
    PaddedProduct padded(t, block, *product, tile, {.fuses_epilogue = fuses});
    const auto [row_tiles, row] = deal_rows(t, padded.rows, tile.rows);
    const int64_t column_tiles =
        t.describe(padded.columns).extent.as_int().value_or(tile.columns) / tile.columns;
    const auto [bands, tile_in_band, vector, lane] = named_parts<4>(t.split(
        padded.columns, {std::nullopt, std::gcd(column_tiles, kTilesAcross), tile.columns / lanes, lanes}));
    const auto [turns, step] = split_in_two(t, padded.steps.back(), tile.steps);
    padded.steps.back() = turns;

    const std::vector<LoopRef> items = concatenated(padded.batch, {bands, row_tiles, tile_in_band});
    const std::vector<LoopRef> registers =
        dot != nullptr ? std::vector{row, vector, lane, step} : std::vector{row, step, vector, lane};
    t.reorder(concatenated(concatenated(items, padded.steps), registers));
    t.reverse_compute_at(padded.result, items.back());
    keep_in_registers(t, loops_inside(t, padded.result, items.back()));
    fetch(t, padded.left, row, tile.steps);
    if (dot != nullptr) {
      fetch_words(t, padded.right, turns);
      t.decompose_reduction(padded.block, padded.steps[0]);
      t.tensorize(step, dot->name);
      for (const LoopRef own : {row, vector, lane}) t.unroll(own);
    } else {
      fetch(t, padded.right, turns, is_row_major(*product) ? lanes : tile.steps);
      keep_in_registers(t, registers);
    }
    unroll_steps(t, turns);
    bind_to_grid(t, items, 64, target);
  });
}

}  // namespace kiln::gpu
