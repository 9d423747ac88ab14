// Matmul and convolution with no shared memory and no barrier, as a phone's GPU likes them. A thread keeps
// a tile of sums, and for each few steps reads a texel for each of its rows and some for its columns.
#include "targets/gpu/rules/register_tiles.h"

#include "support/containers.h"
#include "support/integer.h"
#include "targets/choices.h"
#include "targets/gpu/rules.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kMaxRows = 8;
constexpr int64_t kMaxSums = 64;
/// A group covers this many tiles across, so that its threads share their reads both ways in the cache.
constexpr int64_t kTilesAcross = 8;

/// In multiply-adds, for each step. Tiles that stick out of the matrix count whole.
double cost_of(const Product& product, const TileShape& tile, const TargetInfo& target) {
  const int64_t lanes = lanes_for(DType::F32, target);
  const int64_t items =
      product.batches() * ceil_div(product.height(), tile.rows) * ceil_div(product.width(), tile.columns);
  const auto sums = static_cast<double>(tile.rows * tile.columns);
  if (is_a_cpu(target)) {
    return static_cast<double>(items) * (sums + static_cast<double>(tile.rows * lanes + 2 * tile.columns));
  }
  // A texel takes about as long as 16 multiply-adds. Many sums leave room for few threads to hide that.
  const double reads = 4.0 * static_cast<double>(tile.rows + tile.columns);
  const double crowding = 1 + sums * sums / 12000;
  return static_cast<double>(std::max(items, threads_to_fill(target) / 2)) * (sums + reads) * crowding;
}

/// Reads a thread's part of an operand into registers, in vectors along one of its loops.
void fetch(Schedule& s, BlockRef copy, LoopRef loop, int64_t lanes) {
  s.compute_at(copy, loop);
  s.set_scope(copy, Scope::Local);
  std::vector<LoopRef> loops = own_loops(s, copy).spatial;
  const std::vector<LoopRef> parts = s.split(loops.back(), {std::nullopt, lanes});
  loops.pop_back();
  for (const LoopRef own : concatenated(loops, {parts[0]})) {
    if (is_short(s, own, kMaxSums)) s.unroll(own);
  }
  s.vectorize(parts[1]);
}

TileShape choose_tile(Schedule& s, const Product& product, const TargetInfo& target) {
  std::vector<TileShape> tiles = register_tiles(product, target);
  // A CPU's tile is as wide as the panels that its weights have been packed in.
  const Expr& lane = product.right->operands.back();
  const auto fits_panel = [&](const TileShape& tile) { return is_int(lane->operands[1], tile.columns); };
  if (is_a_cpu(target) && lane->op == Op::FloorMod && std::ranges::any_of(tiles, fits_panel)) {
    tiles = filter(tiles, fits_panel);
  }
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

std::vector<TileShape> register_tiles(const Product& product, const TargetInfo& target) {
  const int64_t lanes = lanes_for(DType::F32, target);
  const int64_t most_sums = is_a_cpu(target) ? lanes * target.vector_registers * 3 / 4 : kMaxSums;
  const bool reads_vectors = !is_a_cpu(target) && product.has_vectors_of_steps();
  std::vector<TileShape> tiles;
  for (int64_t columns = lanes; columns <= 4 * lanes; columns *= 2) {
    for (int64_t rows = 1; rows <= kMaxRows && rows * columns <= most_sums; ++rows) {
      tiles.push_back({rows, columns, reads_vectors ? lanes : 1});
    }
  }
  return cheapest_first(tiles, [&](const TileShape& tile) { return cost_of(product, tile, target); });
}

bool schedule_register_tiles(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto stage = stage_of(s, block);
  const auto product = stage ? match_product(*stage) : std::nullopt;
  if (!product || product->is_vector()) return false;
  const TileShape tile = choose_tile(s, *product, target);
  const int64_t lanes = lanes_for(DType::F32, target);
  // A CPU would test the padding for every scalar, so there it is done beforehand.
  if (!is_a_cpu(target)) inline_padding(s, block);

  return with_epilogue_if_possible(s, [&](Schedule& t, bool fuses) {
    PaddedProduct p(t, block, *product, tile, {.fuses_epilogue = fuses});
    const auto rows = t.split(p.rows, {std::nullopt, tile.rows});
    const int64_t tiles = t.describe(p.columns).extent.as_int().value_or(tile.columns) / tile.columns;
    const int64_t across = is_a_cpu(target) ? 1 : std::gcd(tiles, kTilesAcross);
    const auto columns = t.split(p.columns, {std::nullopt, across, tile.columns / lanes, lanes});
    const auto steps = t.split(p.steps.back(), {std::nullopt, tile.steps});
    p.steps.back() = steps[0];
    const std::vector<LoopRef> items = concatenated(p.batch, {columns[0], rows[0], columns[1]});
    const std::vector<LoopRef> registers = {steps[1], rows[1], columns[2], columns[3]};
    t.reorder(concatenated(concatenated(items, p.steps), registers));

    t.reverse_compute_at(p.result, items.back());
    keep_in_registers(t, loops_inside(t, p.result, items.back()));
    fetch(t, p.left, steps[0], tile.steps);
    fetch(t, p.right, steps[0], product->is_row_major() ? lanes : tile.steps);
    keep_in_registers(t, registers);
    unroll_steps(t, steps[0]);
    bind_to_grid(t, items, 64, target);
  });
}

}  // namespace kiln::gpu
