// Matmul, and convolution as an implicit matmul. A group copies a tile of each operand to shared memory, a
// step ahead where copies can be asynchronous. Each thread keeps a tile of sums in registers, or each warp
// keeps one for its tensor cores, and the epilogue runs before those leave.
#include "targets/gpu/rules/shared_tiles.h"

#include "arith/simplify.h"
#include "ir/builtin_intrinsics.h"
#include "support/containers.h"
#include "support/integer.h"
#include "targets/choices.h"
#include "targets/gpu/rules.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kMmaSteps = 16;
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

/// What the factor is before it is widened for the product.
DType stored_type(const Expr& factor) {
  return (factor->op == Op::Cast ? factor->operands[0] : factor).dtype();
}

/// Large tiles read less, but may leave units idle or stick far out of the matrix.
std::optional<GroupTile> choose_tile(Schedule& s, std::span<const GroupTile> tiles, const Product& product,
                                     int64_t copies, const TargetInfo& target) {
  const auto fitting = filter(tiles, [&](const GroupTile& tile) {
    // A window's addresses need the registers that the largest tile of sums would take.
    const bool crowds = product.steps.size() > 1 && tile.own_rows * tile.own_columns > kMostSumsBesideWindows;
    return !crowds && tile.warps() * kWarp <= target.max_threads &&
           tile.shared_bytes(product, copies) <= target.shared_bytes;
  });
  if (fitting.empty()) return std::nullopt;
  std::vector<GroupTile> ranked = cheapest_first(fitting, [&](const GroupTile& tile) {
    const auto [rows, columns, steps] = tile.shape;
    const int64_t groups =
        product.batches() * ceil_div(product.height(), rows) * ceil_div(product.width(), columns);
    const int64_t per_element_read = tile.uses_tensor_cores ? 64 : 16;
    return ceil_div(groups, target.compute_units) * (rows * columns + per_element_read * (rows + columns));
  });
  narrow_by(s, "group_rows", ranked, [](const GroupTile& tile) { return tile.shape.rows; });
  narrow_by(s, "group_columns", ranked, [](const GroupTile& tile) { return tile.shape.columns; });
  narrow_by(s, "warps", ranked, &GroupTile::warps);
  return ranked[0];
}

/// All the threads copy one operand's tile, neighbours along whichever of its two sides is contiguous.
void copy_together(Schedule& s, BlockRef copy, LoopRef at, const std::vector<Axis>& last_side,
                   bool is_contiguous, int64_t warps, int64_t copies, const TargetInfo& target) {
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
  const std::vector<LoopRef> vectors = s.split(loops.back(), {std::nullopt, lanes});
  loops.back() = vectors[0];
  const std::vector<LoopRef> parts = s.split(as_one(s, loops), {std::nullopt, warps, kWarp});
  s.reorder({parts[1], parts[2], parts[0]});
  if (is_short(s, parts[0], 8)) s.unroll(parts[0]);
  s.vectorize(vectors[1]);
  s.bind(parts[1], ThreadAxis::ThreadY);
  s.bind(parts[2], ThreadAxis::ThreadX);
  if (copies == 2) s.double_buffer(copy);
}

/// Of the last three loops of a block, over warps and the rows and columns of each one's sums, gives each
/// lane the elements that tensor cores leave with it.
void deal_fragments(Schedule& s, BlockRef block) {
  const std::vector<LoopRef> all = s.get_loops(block);
  const std::span<const LoopRef> loops = std::span(all).last(3);
  const auto rows = s.split(loops[1], {std::nullopt, 8});
  const auto columns = s.split(loops[2], {std::nullopt, 4, 2});
  s.reorder({rows[1], columns[1], rows[0], columns[0], columns[2]});
  keep_in_registers(s, {rows[0], columns[0], columns[2]});
  s.bind(s.fuse({rows[1], columns[1]}), ThreadAxis::ThreadX);
  s.bind(loops[0], ThreadAxis::ThreadY);
}

struct Tiling {
  TileLoops tiles;
  LoopRef steps;
};

Tiling multiply_in_warps(Schedule& s, const PaddedProduct& p, const GroupTile& tile, bool is_row_major) {
  const auto rows = s.split(p.rows, {std::nullopt, tile.shape.rows / tile.own_rows, tile.own_rows});
  const auto columns =
      s.split(p.columns, {std::nullopt, tile.shape.columns / tile.own_columns, tile.own_columns});
  const auto steps = s.split(p.steps[0], {std::nullopt, tile.shape.steps / kMmaSteps, kMmaSteps});
  s.reorder({rows[0], columns[0], steps[0], rows[1], columns[1], steps[1], rows[2], columns[2], steps[2]});
  const LoopRef warps = s.fuse({rows[1], columns[1]});
  s.reverse_compute_at(p.result, columns[0]);
  deal_fragments(s, p.result);
  deal_fragments(s, s.decompose_reduction(p.block, steps[0]));
  // Up to here, what tensor cores cut off stays below the rounding of their float16 factors.
  constexpr int64_t kLongestSum = 1 << 15;
  const bool is_long = !can_prove(s.describe(steps[0]).extent * tile.shape.steps <= kLongestSum);
  s.tensorize(rows[2], mma_intrinsic_name(tile.own_rows, tile.own_columns, is_row_major, is_long));
  s.unroll(steps[1]);
  s.bind(warps, ThreadAxis::ThreadY);
  return {{p.batch, rows[0], columns[0]}, steps[0]};
}

/// A thread's vectors of columns alternate with its neighbours', so that they read different banks.
Tiling multiply_in_threads(Schedule& s, const PaddedProduct& p, const GroupTile& tile) {
  const auto rows = s.split(p.rows, {std::nullopt, tile.shape.rows / tile.own_rows, tile.own_rows});
  const auto columns = s.split(
      p.columns, {std::nullopt, tile.own_columns / kLanes, tile.shape.columns / tile.own_columns, kLanes});
  const auto steps = s.split(p.steps[0], {std::nullopt, tile.shape.steps / kLanes, kLanes});
  const std::vector<LoopRef> registers = {steps[2], rows[2], columns[1], columns[3]};
  s.reorder(concatenated({rows[0], columns[0], steps[0], rows[1], columns[2], steps[1]}, registers));
  const auto threads = s.split(s.fuse({rows[1], columns[2]}), {std::nullopt, kWarp});
  s.reverse_compute_at(p.result, columns[0]);
  const std::vector<LoopRef> finish = loops_inside(s, p.result, columns[0]);
  keep_in_registers(s, {finish.begin() + 2, finish.end()});
  keep_in_registers(s, registers);
  for (const std::vector<LoopRef>& loops : {threads, finish}) {
    s.bind(loops[0], ThreadAxis::ThreadY);
    s.bind(loops[1], ThreadAxis::ThreadX);
  }
  return {{p.batch, rows[0], columns[0]}, steps[0]};
}

bool schedule_in_groups(Schedule& s, BlockRef block, bool uses_tensor_cores, const TargetInfo& target) {
  const auto stage = stage_of(s, block);
  const auto product = stage && target.has_fast_shared ? match_product(*stage) : std::nullopt;
  if (!product || product->is_vector() || (uses_tensor_cores && !suits_tensor_cores(*product, target))) {
    return false;
  }
  const int64_t copies = target.has_tensor_cores ? choose_afresh(s, "copies", {2, 1}) : 1;
  const auto tile =
      choose_tile(s, uses_tensor_cores ? std::span<const GroupTile>(kTensorCoreTiles) : kPlainTiles, *product,
                  copies, target);
  if (!tile) return false;
  inline_padding(s, block);
  return with_epilogue_if_possible(s, [&](Schedule& t, bool fuses) {
    const TileLoops tiles = compute_in_shared_tiles(t, block, *product, *tile, copies, fuses, target);
    t.bind(t.fuse(concatenated(tiles.batch, {tiles.rows, tiles.columns})), ThreadAxis::BlockX);
  });
}

}  // namespace

int64_t GroupTile::warps() const {
  return shape.rows / own_rows * (shape.columns / own_columns) / (uses_tensor_cores ? 1 : kWarp);
}

int64_t GroupTile::shared_bytes(const Product& product, int64_t copies) const {
  int64_t size = 1;
  for (const Expr& factor : product.stage.values[0]->operands) {
    size = std::max<int64_t>(size, size_of(stored_type(factor)));
  }
  const auto bytes = [&](int64_t rows, int64_t length) { return rows * (round_up(length * size, 32) + 16); };
  const int64_t right =
      product.is_row_major() ? bytes(shape.steps, shape.columns) : bytes(shape.columns, shape.steps);
  return copies * (bytes(shape.rows, shape.steps) + right);
}

bool suits_tensor_cores(const Product& product, const TargetInfo& target) {
  const Expr& value = product.stage.values[0];
  return target.has_tensor_cores && value.dtype() == DType::F32 &&
         std::ranges::all_of(value->operands,
                             [](const Expr& factor) { return stored_type(factor) == DType::F16; });
}

TileLoops compute_in_shared_tiles(Schedule& s, BlockRef block, const Product& product, const GroupTile& tile,
                                  int64_t copies, bool fuses_epilogue, const TargetInfo& target) {
  const PaddedProduct p(s, block, product, tile.shape,
                        {.fuses_steps = true, .fuses_epilogue = fuses_epilogue});
  const bool is_row_major = product.is_row_major();
  const Tiling tiling =
      tile.uses_tensor_cores ? multiply_in_warps(s, p, tile, is_row_major) : multiply_in_threads(s, p, tile);
  copy_together(s, p.left, tiling.steps, product.steps, product.has_vectors_of_steps(), tile.warps(), copies,
                target);
  copy_together(s, p.right, tiling.steps, is_row_major ? product.columns : product.steps, true, tile.warps(),
                copies, target);
  return tiling.tiles;
}

bool schedule_tensor_cores(Schedule& s, BlockRef block, const TargetInfo& target) {
  return schedule_in_groups(s, block, true, target);
}

bool schedule_shared_tiles(Schedule& s, BlockRef block, const TargetInfo& target) {
  return schedule_in_groups(s, block, false, target);
}

}  // namespace kiln::gpu
