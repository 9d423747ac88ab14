// Matmul, and convolution as an implicit matmul. A group copies a tile of each operand to shared memory,
// several steps ahead where copies can be asynchronous. Each thread keeps a tile of sums in registers, or
// each warp keeps one for its tensor cores, and the epilogue runs before those leave.
#include "targets/gpu/rules/shared_tiles.h"

#include "arith/simplify.h"
#include "arith/typical.h"
#include "ir/builtin_intrinsics.h"
#include "support/containers.h"
#include "support/integer.h"
#include "targets/choices.h"
#include "targets/gpu/rules.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kLanes = 4;
constexpr int64_t kMostSumsBesideWindows = 64 * kWarp;

constexpr auto kPlainTiles = std::to_array<GroupTile>({
    {{128, 128, 16}, 8, 8},
    {{128, 64, 16}, 8, 4},
    {{64, 64, 16}, 4, 4},
    {{64, 32, 16}, 4, 4},
    {{32, 32, 16}, 2, 4},
    {{16, 32, 16}, 2, 4},
    {{64, 16, 16}, 2, 4},
});
constexpr auto kTensorCoreTiles = std::to_array<GroupTile>({
    {{128, 128, 32}, 64, 64, true},
    {{128, 128, 32}, 64, 32, true},
    {{128, 64, 32}, 64, 32, true},
    {{64, 64, 32}, 32, 32, true},
    {{64, 32, 32}, 32, 16, true},
    {{32, 32, 32}, 16, 16, true},
    {{16, 64, 32}, 16, 16, true},
    {{64, 16, 32}, 16, 16, true},
});

/// In cycles of one unit. Large tiles read less, but may leave units idle or stick far out of the matrix.
/// With few groups, what counts is how many round trips to memory lie end to end.
double cycles_for(const GroupTile& tile, const Contraction& product, const TargetInfo& target) {
  constexpr double kRoundTrip = 600;
  constexpr double kBarrier = 40;
  constexpr double kBytesInCycle = 32;
  constexpr int64_t kMostResidentWarps = 16;
  const auto [rows, columns, steps] = tile.shape;
  const auto [batches, height, width] = sizes_of(product);
  const int64_t groups =
      ceil_div(batches * ceil_div(height, rows) * ceil_div(width, columns), target.compute_units);
  const int64_t resident = std::clamp<int64_t>(
      std::min(target.shared_bytes / tile.shared_bytes(product), kMostResidentWarps / tile.warps()), 1,
      std::max<int64_t>(groups, 1));

  const double multiplying =
      static_cast<double>(rows * columns * steps) / (tile.uses_tensor_cores ? 1024 : 128);
  const double reading =
      static_cast<double>((rows + columns) * steps * (tile.uses_tensor_cores ? 2 : 4)) / kBytesInCycle;
  const double work = static_cast<double>(resident) * (multiplying + reading) + kBarrier;
  const double turn = tile.stages == 1 ? work + kRoundTrip
                                       : std::max(work, kRoundTrip / static_cast<double>(tile.stages - 1));
  const auto turns = static_cast<double>(ceil_div(typical_count(product.steps()), steps));
  return static_cast<double>(groups) / static_cast<double>(resident) * (kRoundTrip + turns * turn);
}

/// Each tile at every depth and number of stages that is worth trying. Of those that cost the same, the
/// earlier is better.
std::vector<GroupTile> candidates(bool uses_tensor_cores, const Contraction& product,
                                  const TargetInfo& target) {
  const bool slides = product.steps().size() > 1;
  std::vector<GroupTile> all;
  for (GroupTile tile : uses_tensor_cores ? std::span<const GroupTile>(kTensorCoreTiles) : kPlainTiles) {
    // A window's addresses need the registers that the largest tile of sums would take.
    if (slides && tile.own_rows * tile.own_columns > kMostSumsBesideWindows) continue;
    const int64_t sides = tile.shape.rows + tile.shape.columns;
    const int64_t deepest = tile.shape.steps * (!target.has_async_copies  ? 1
                                                : sides <= 128 && !slides ? 4
                                                : sides <= 192            ? 2
                                                                          : 1);
    for (; tile.shape.steps <= deepest; tile.shape.steps *= 2) {
      for (const int64_t stages : {3, 4, 2, 1}) {
        tile.stages = stages;
        if (stages == 1 || target.has_async_copies) all.push_back(tile);
      }
    }
  }
  return all;
}

std::optional<GroupTile> choose_tile(Schedule& s, bool uses_tensor_cores, const Contraction& product,
                                     const TargetInfo& target) {
  const auto fitting = filter(candidates(uses_tensor_cores, product, target), [&](const GroupTile& tile) {
    return tile.warps() * kWarp <= target.max_threads && tile.shared_bytes(product) <= target.shared_bytes;
  });
  if (fitting.empty()) return std::nullopt;
  std::vector<GroupTile> ranked = cheapest_first(fitting, [&](const GroupTile& tile) {
    // With two stages, any read that takes longer than the estimate stalls the whole group.
    return cycles_for(tile, product, target) * (tile.stages < 3 ? 2 : 1);
  });
  if (target.has_async_copies) narrow_by(s, "copies", ranked, &GroupTile::stages);
  narrow_by(s, "group_rows", ranked, [](const GroupTile& tile) { return tile.shape.rows; });
  narrow_by(s, "group_columns", ranked, [](const GroupTile& tile) { return tile.shape.columns; });
  narrow_by(s, "warps", ranked, &GroupTile::warps);
  if (target.has_async_copies)
    narrow_by(s, "depth", ranked, [](const GroupTile& tile) { return tile.shape.steps; });
  return ranked[0];
}

/// All the threads copy one operand's tile, neighbours along whichever of its two sides is contiguous.
void copy_together(Schedule& s, BlockRef copy, LoopRef at, const std::vector<Axis>& last_side,
                   bool is_contiguous, const GroupTile& tile, const TargetInfo& target) {
  s.compute_at(copy, at);
  s.set_scope(copy, Scope::Shared);
  // Rows that are an odd number of 16 bytes apart start in different banks.
  const DType dtype = stage_of(s, copy).value().output().dtype();
  const int64_t widest = 16 / size_of(dtype);
  s.storage_align(copy, -2, 2 * widest, widest);

  std::vector<LoopRef> loops = own_loops(s, copy).spatial;
  if (!is_contiguous) std::swap(loops.back(), loops[loops.size() - 2]);
  s.reorder(loops);
  const int64_t most = is_contiguous ? lanes_for(dtype, target) : 1;
  const int64_t lanes = last_side.size() == 1 ? most : lanes_dividing(last_side.back().extent, most);
  const auto [vectors, lane] = split_in_two(s, loops.back(), lanes);
  loops.back() = vectors;
  const auto [turns, warp, member] = split_in_three(s, as_one(s, loops), tile.warps(), kWarp);
  s.reorder({warp, member, turns});
  if (is_short(s, turns, 8)) s.unroll(turns);
  s.vectorize(lane);
  s.bind(warp, ThreadAxis::ThreadY);
  s.bind(member, ThreadAxis::ThreadX);
  if (tile.stages > 1) s.pipeline(copy, tile.stages);
}

/// Of the last three loops of a block, over warps and the rows and columns of each one's sums, gives each
/// lane the elements that tensor cores leave with it.
void deal_fragments(Schedule& s, BlockRef block) {
  const std::vector<LoopRef> all = s.get_loops(block);
  const auto [warps, rows, columns] = named_parts<3>({all.end() - 3, all.end()});
  // A lane has two neighbouring columns in every eighth row.
  const auto [own_row, row_of_lane] = split_in_two(s, rows, 8);
  const auto [own_pair, pair_of_lane, in_pair] = split_in_three(s, columns, 4, 2);
  s.reorder({row_of_lane, pair_of_lane, own_row, own_pair, in_pair});
  keep_in_registers(s, {own_row, own_pair, in_pair});
  s.bind(s.fuse({row_of_lane, pair_of_lane}), ThreadAxis::ThreadX);
  s.bind(warps, ThreadAxis::ThreadY);
}

struct Tiling {
  TileLoops tiles;
  LoopRef steps;
};

Tiling multiply_in_warps(Schedule& s, const PaddedProduct& padded, const GroupTile& tile,
                         const DotInstruction& dot, bool is_row_major) {
  const auto [row_tiles, row_warps, row] =
      split_in_three(s, padded.rows, tile.shape.rows / tile.own_rows, tile.own_rows);
  const auto [column_tiles, column_warps, column] =
      split_in_three(s, padded.columns, tile.shape.columns / tile.own_columns, tile.own_columns);
  const auto [turns, dots, step] =
      split_in_three(s, padded.steps[0], tile.shape.steps / dot.depth, dot.depth);
  s.reorder({row_tiles, column_tiles, turns, row_warps, column_warps, dots, row, column, step});
  const LoopRef warps = s.fuse({row_warps, column_warps});
  s.reverse_compute_at(padded.result, column_tiles);
  deal_fragments(s, padded.result);
  deal_fragments(s, s.decompose_reduction(padded.block, turns));

  // Up to here, what tensor cores cut off stays below the rounding of their float16 operands.
  constexpr int64_t kLongestSum = 1 << 15;
  const bool is_long = !can_prove(s.describe(turns).extent * tile.shape.steps <= kLongestSum);
  s.tensorize(row, warp_intrinsic_name(dot.name, tile.own_rows, tile.own_columns, is_row_major, is_long));
  s.unroll(dots);
  s.bind(warps, ThreadAxis::ThreadY);
  return {{padded.batch, row_tiles, column_tiles}, turns};
}

/// A thread's vectors of columns alternate with its neighbours', so that they read different banks.
Tiling multiply_in_threads(Schedule& s, const PaddedProduct& padded, const GroupTile& tile) {
  const auto [row_tiles, row_threads, row] =
      split_in_three(s, padded.rows, tile.shape.rows / tile.own_rows, tile.own_rows);
  const auto [column_tiles, vector, column_threads, lane] =
      named_parts<4>(s.split(padded.columns, {std::nullopt, tile.own_columns / kLanes,
                                              tile.shape.columns / tile.own_columns, kLanes}));
  const auto [turns, runs, step] = split_in_three(s, padded.steps[0], tile.shape.steps / kLanes, kLanes);
  const std::vector<LoopRef> registers = {step, row, vector, lane};
  s.reorder(concatenated({row_tiles, column_tiles, turns, row_threads, column_threads, runs}, registers));
  const auto threads = split_in_two(s, s.fuse({row_threads, column_threads}), kWarp);

  // The result gets loops like the product's: its warps and their threads, and then its registers.
  s.reverse_compute_at(padded.result, column_tiles);
  const std::vector<LoopRef> finish = loops_inside(s, padded.result, column_tiles);
  keep_in_registers(s, {finish.begin() + 2, finish.end()});
  keep_in_registers(s, registers);
  for (const auto& [warps, members] : {threads, std::array{finish[0], finish[1]}}) {
    s.bind(warps, ThreadAxis::ThreadY);
    s.bind(members, ThreadAxis::ThreadX);
  }
  return {{padded.batch, row_tiles, column_tiles}, turns};
}

bool schedule_in_groups(Schedule& s, BlockRef block, bool uses_tensor_cores, const TargetInfo& target) {
  const auto product = target.has_fast_shared ? matrix_product_of(s, block) : std::nullopt;
  if (!product || !has_tiles(*product)) return false;
  if (uses_tensor_cores && find_warp_dot(*product, target) == nullptr) return false;
  const auto tile = choose_tile(s, uses_tensor_cores, *product, target);
  if (!tile) return false;
  inline_padding(s, block);
  return with_epilogue_if_possible(s, [&](Schedule& t, bool fuses) {
    const TileLoops tiles = compute_in_shared_tiles(t, block, *product, *tile, fuses, target);
    t.bind(t.fuse(concatenated(tiles.batch, {tiles.rows, tiles.columns})), ThreadAxis::BlockX);
  });
}

}  // namespace

int64_t GroupTile::warps() const {
  return shape.rows / own_rows * (shape.columns / own_columns) / (uses_tensor_cores ? 1 : kWarp);
}

int64_t GroupTile::shared_bytes(const Contraction& product) const {
  const int64_t size =
      std::max(size_of(product.left.narrow_value().dtype()), size_of(product.right.narrow_value().dtype()));
  const auto bytes = [&](int64_t rows, int64_t length) { return rows * (round_up(length * size, 32) + 16); };
  const int64_t right =
      is_row_major(product) ? bytes(shape.steps, shape.columns) : bytes(shape.columns, shape.steps);
  return stages * (bytes(shape.rows, shape.steps) + right);
}

const DotInstruction* find_warp_dot(const Contraction& product, const TargetInfo& target) {
  const auto suits = [&](const DotInstruction& dot) {
    return dot.threads == kWarp && dot.sums == product.stage.output().dtype() &&
           dot.left == product.left.narrow_value().dtype() &&
           dot.right == product.right.narrow_value().dtype();
  };
  const auto found = std::ranges::find_if(target.dot_instructions, suits);
  return found == target.dot_instructions.end() ? nullptr : &*found;
}

TileLoops compute_in_shared_tiles(Schedule& s, BlockRef block, const Contraction& product,
                                  const GroupTile& tile, bool fuses_epilogue, const TargetInfo& target) {
  const PaddedProduct padded(s, block, product, tile.shape,
                             {.fuses_steps = true, .fuses_epilogue = fuses_epilogue});
  const bool by_rows = is_row_major(product);
  const Tiling tiling = tile.uses_tensor_cores
                            ? multiply_in_warps(s, padded, tile, *find_warp_dot(product, target), by_rows)
                            : multiply_in_threads(s, padded, tile);
  copy_together(s, padded.left, tiling.steps, product.steps(), has_vectors_of_steps(product), tile, target);
  copy_together(s, padded.right, tiling.steps, by_rows ? product.columns() : product.steps(), true, tile,
                target);
  return tiling.tiles;
}

bool schedule_tensor_cores(Schedule& s, BlockRef block, const TargetInfo& target) {
  return schedule_in_groups(s, block, true, target);
}

bool schedule_shared_tiles(Schedule& s, BlockRef block, const TargetInfo& target) {
  return schedule_in_groups(s, block, false, target);
}

}  // namespace kiln::gpu
