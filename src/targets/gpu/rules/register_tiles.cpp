// Matmul and convolution with no operand in shared memory, which suits a phone's GPU. A thread keeps a tile
// of up to 64 sums, and for each few steps reads a vector or texel for each of its rows and some for its
// columns. The rows of neighbouring threads alternate, so a wave reads neighbouring texels. Where tiles are
// too few to fill the device, up to four layers of threads share the depth of each. Where the target has a
// dot instruction, bytes are multiplied four at a time.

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
constexpr int64_t kTilesInBand = 8;

struct ThreadTile : TileShape {
  /// How many threads have the same sums, each for its own part of the steps.
  int64_t layers = 1;
};

/// In multiply-adds, for each step. Tiles that stick out of the matrix count whole.
double cost_of(const Contraction& product, const ThreadTile& tile, const TargetInfo& target) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const auto [batches, height, width] = sizes_of(product);
  const int64_t threads = batches * ceil_div(height, tile.rows) * ceil_div(width, tile.columns) * tile.layers;
  const double sums = real(tile.rows * tile.columns);
  // A texel takes about as long as 16 multiply-adds. Many sums leave room for few threads to hide that.
  const double reads = 4 * real(tile.rows + tile.columns);
  const double crowding = 1 + sums * sums / 17000;
  const double combining = tile.layers == 1 ? 0 : 16 * sums / real(typical_count(product.steps()));
  return real(std::max(round_up(threads, target.wave_size), threads_to_fill(target) / 2)) *
         ((sums + reads) / real(tile.layers) + combining) * crowding;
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
ThreadTile choose_tile(Schedule& s, const Contraction& product, const TargetInfo& target) {
  const int64_t lanes = lanes_for(DType::F32, target);
  // The filler lanes of a pixel of three channels are not multiplied.
  const int64_t depth = product.steps().back().extent.as_int().value_or(lanes);
  const int64_t steps = has_vectors_of_steps(product) ? std::clamp<int64_t>(depth, 1, lanes) : 1;
  const auto can_have = [&](int64_t layers) {
    constexpr int64_t kFewestSteps = 64;
    const int64_t wave = threads_up_to(target.wave_size, target);
    return layers == 1 ||
           (!product.stage.is_symbolic() && typical_count(product.steps()) >= layers * kFewestSteps &&
            depth % (layers * steps) == 0 && layers < wave &&
            wave * 4 * lanes * size_of(product.stage.output().dtype()) <= target.shared_bytes);
  };
  std::vector<ThreadTile> tiles;
  for (int64_t columns = lanes; columns <= 4 * lanes; columns *= 2) {
    for (int64_t rows = 1; rows <= kMaxRows && rows * columns <= kMaxSums; ++rows) {
      for (const int64_t layers : filter(std::to_array<int64_t>({1, 2, 4}), can_have)) {
        tiles.push_back({{rows, columns, steps}, layers});
      }
    }
  }
  tiles = cheapest_first(tiles, [&](const ThreadTile& tile) { return cost_of(product, tile, target); });
  narrow_by(s, "columns", tiles, &TileShape::columns);
  narrow_by(s, "rows", tiles, &TileShape::rows);
  narrow_by(s, "layers", tiles, &ThreadTile::layers);
  return tiles[0];
}

/// Gives each iteration of the loop sums of its own, and has the threads along y combine them. They do so a
/// row at a time, which takes little shared memory.
void take_layers_apart(Schedule& s, BlockRef product, LoopRef layers, LoopRef item) {
  s.set_scope(s.rfactor(layers), Scope::Local);
  s.bind(layers, ThreadAxis::ThreadY);
  const auto [row, vector, lane, layer] = named_parts<4>(loops_inside(s, product, item));
  s.reorder({layer, vector, lane});
  keep_in_registers(s, {row, vector, lane});
  s.bind(layer, ThreadAxis::ThreadY);
}

/// The device's compiler unrolls as it sees fit, unless tuning finds that it pays to insist.
void unroll_steps(Schedule& s, LoopRef steps) {
  const int64_t extent = s.describe(steps).extent.as_int().value_or(1);
  const auto divides = [&](int64_t factor) { return factor == 1 || extent % factor == 0; };
  const int64_t factor = choose_afresh(s, "unroll", filter(std::to_array<int64_t>({1, 2, 4}), divides));
  if (factor > 1) s.unroll(split_in_two(s, steps, factor).back());
}

}  // namespace

bool schedule_register_tiles(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto product = matrix_product_of(s, block);
  if (!product || !has_tiles(*product)) return false;
  const ThreadTile tile = choose_tile(s, *product, target);
  const int64_t lanes = lanes_for(DType::F32, target);
  const DotInstruction* const dot = dot_group(*product) ? find_dot(*product, 1, target) : nullptr;
  inline_padding(s, block);

  return with_epilogue_if_possible(s, [&](Schedule& t, bool fuses) {
    PaddedProduct padded(t, block, *product, tile, {.fuses_epilogue = fuses});
    const auto [row_tiles, row] = deal_rows(t, padded.rows, tile.rows);
    const int64_t column_tiles =
        t.describe(padded.columns).extent.as_int().value_or(tile.columns) / tile.columns;
    const auto [bands, tile_in_band, vector, lane] = named_parts<4>(t.split(
        padded.columns, {std::nullopt, std::gcd(column_tiles, kTilesInBand), tile.columns / lanes, lanes}));
    const auto [all_turns, step] = split_in_two(t, padded.steps.back(), tile.steps);
    LoopRef turns = all_turns;
    if (tile.layers > 1) {
      const auto [layers, own_turns] = named_parts<2>(t.split(all_turns, {tile.layers, std::nullopt}));
      padded.steps.insert(padded.steps.begin(), layers);
      turns = own_turns;
    }
    padded.steps.back() = turns;

    const std::vector<LoopRef> items = concatenated(padded.batch, {bands, row_tiles, tile_in_band});
    const std::vector<LoopRef> registers =
        dot != nullptr ? std::vector{row, vector, lane, step} : std::vector{row, step, vector, lane};
    t.reorder(concatenated(concatenated(items, padded.steps), registers));
    t.reverse_compute_at(padded.result, items.back());
    keep_in_registers(t, loops_inside(t, padded.result, items.back()));
    if (tile.layers > 1) take_layers_apart(t, padded.block, padded.steps[0], items.back());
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
    if (tile.layers == 1) return bind_to_grid(t, items, 64, target);
    const auto [groups, threads] =
        split_in_two(t, t.fuse(items), threads_up_to(target.wave_size, target) / tile.layers);
    t.bind(groups, ThreadAxis::BlockX);
    t.bind(threads, ThreadAxis::ThreadX);
  });
}

}  // namespace kiln::gpu
