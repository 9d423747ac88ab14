// Matmul, and convolution as an implicit matmul, through shared memory:
//
//     for each tile, by one group:
//       for turn:
//         copy a tile of each operand to shared memory
//         multiply them into sums in registers
//       run the epilogue, and store
//
// Where copies can be asynchronous, they run up to three turns ahead, with one barrier a turn. Under
// `shared-tiles` each thread keeps up to 8 x 8 sums. Under `tensor-cores` each warp keeps a tile of sums for
// `mma.sync`. If those fit, they leave through shared memory, so that each thread stores 16 bytes.
#include "targets/gpu/rules/shared_tiles.h"

#include "arith/simplify.h"
#include "ir/builtin_intrinsics.h"
#include "support/containers.h"
#include "targets/gpu/rules.h"
#include "targets/gpu/rules/shared_copies.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kLanes = 4;

struct Tiling {
  TileLoops tiles;
  LoopRef steps;
  /// Where the right operand is decoded, if not on its way to shared memory.
  std::optional<LoopRef> decoding;
};

/// Shares a tile among the 32 lanes of a warp as the fragments of `mma.sync` are: each lane has two
/// neighbours along `pairs`, in every eighth line along `lines`.
void deal_fragments(Schedule& s, LoopRef lines, LoopRef pairs) {
  const auto [own_line, quad] = split_in_two(s, lines, 8);
  const auto [own_pair, member, in_pair] = split_in_three(s, pairs, 4, 2);
  s.reorder({quad, member, own_line, own_pair, in_pair});
  keep_in_registers(s, {own_line, own_pair, in_pair});
  s.bind(s.fuse({quad, member}), ThreadAxis::ThreadX);
}

/// A warp's part of a tile.
struct WarpTile {
  LoopRef warps;
  LoopRef rows;
  LoopRef columns;
};

/// `loops` are over the layers if there are any, and over the rows and the columns of the group's tile.
WarpTile deal_to_warps(Schedule& s, std::vector<LoopRef> loops, const GroupTile& tile) {
  const auto [column_warps, columns] = split_in_two(s, loops.back(), tile.own_columns);
  loops.pop_back();
  const auto [row_warps, rows] = split_in_two(s, loops.back(), tile.own_rows);
  loops.back() = row_warps;
  loops.push_back(column_warps);
  s.reorder(concatenated(loops, {rows, columns}));
  return {s.fuse(loops), rows, columns};
}

/// Runs a block over a tile of sums in the threads that have them.
void follow_fragments(Schedule& s, const WarpTile& own) {
  deal_fragments(s, own.rows, own.columns);
  s.bind(own.warps, ThreadAxis::ThreadY);
}

/// Gives each thread whole vectors of a tile's rows. Any loops after those two are a short reduction.
void follow_rows(Schedule& s, const std::vector<LoopRef>& loops, int64_t lanes, const GroupTile& tile) {
  const int64_t threads_in_row = tile.shape.columns / lanes;
  const auto [turns, row] = split_in_two(s, loops[0], tile.warps() * kWarp / threads_in_row);
  const auto [vector, lane] = split_in_two(s, loops[1], lanes);
  const auto registers =
      concatenated(concatenated<LoopRef>({turns}, {loops.begin() + 2, loops.end()}), {lane});
  s.reorder(concatenated({row, vector}, registers));
  keep_in_registers(s, registers);
  const auto [warps, members] = split_in_two(s, s.fuse({row, vector}), kWarp);
  s.bind(warps, ThreadAxis::ThreadY);
  s.bind(members, ThreadAxis::ThreadX);
}

class WarpScheduler {
 public:
  WarpScheduler(Schedule& s, const PaddedProduct& padded, const GroupTile& tile, const DotInstruction& dot)
      : s_(s), padded_(padded), tile_(tile), dot_(dot), product_(padded.block) {}

  Tiling run(const Contraction& product, bool stays_in_registers, const TargetInfo& target) {
    const auto [turns, layers, dots, step] = named_parts<4>(
        s_.split(padded_.steps[0],
                 {std::nullopt, tile_.layers, tile_.shape.steps / tile_.layers / dot_.depth, dot_.depth}));
    std::optional<BlockRef> handover;
    if (!stays_in_registers) handover = take_layers_apart(layers, {turns, dots, step});

    const auto [row_tiles, rows] = split_in_two(s_, padded_.rows, tile_.shape.rows);
    const auto [column_tiles, columns] = split_in_two(s_, padded_.columns, tile_.shape.columns);
    s_.reorder(
        concatenated(padded_.batch, {row_tiles, column_tiles, turns, layers, rows, columns, dots, step}));
    if (handover) {
      finish_through_shared(*handover, column_tiles, target);
    } else {
      s_.reverse_compute_at(padded_.result, column_tiles);
      follow_fragments(s_, deal_to_warps(s_, loops_inside(s_, padded_.result, column_tiles), tile_));
    }

    const WarpTile own =
        deal_to_warps(s_, handover ? std::vector{layers, rows, columns} : std::vector{rows, columns}, tile_);
    s_.reorder({dots, own.rows, own.columns});
    const std::vector<LoopRef> zeros =
        loops_inside(s_, s_.decompose_reduction(product_, turns), column_tiles);
    follow_fragments(s_, {zeros[0], zeros[1], zeros[2]});

    // Tensor cores truncate as they add. Up to this many steps, that error stays below the rounding of their
    // operands.
    constexpr int64_t kLongestSum = 1 << 15;
    const bool is_short_sum = can_prove(s_.describe(turns).extent * tile_.shape.steps <= kLongestSum);
    const WarpProduct intrinsic = {.instruction = dot_.name,
                                   .rows = tile_.own_rows,
                                   .columns = tile_.own_columns,
                                   .is_row_major = is_row_major(product),
                                   .has_right_in_registers = decodes_in_registers(product),
                                   .is_long = is_float(dot_.sums) && !is_short_sum};
    s_.tensorize(own.rows, intrinsic.name());
    s_.unroll(dots);
    s_.bind(own.warps, ThreadAxis::ThreadY);
    return {{padded_.batch, row_tiles, column_tiles},
            turns,
            intrinsic.has_right_in_registers ? std::optional(dots) : std::nullopt};
  }

 private:
  /// Gives each layer of warps sums of its own. Returns the block that copies them to shared memory.
  BlockRef take_layers_apart(LoopRef layers, const std::vector<LoopRef>& other_steps) {
    s_.reorder(concatenated(concatenated({layers}, other_steps),
                            concatenated(padded_.batch, {padded_.rows, padded_.columns})));
    product_ = s_.rfactor(layers);
    const BlockRef handover = s_.cache_write(product_);
    s_.set_scope(handover, Scope::Shared);
    // The rows of a half warp then start eight banks apart.
    s_.storage_align(handover, -2, 32, 8);
    return handover;
  }

  /// The layers' sums are added up by threads that hold 16 bytes of the result each, and run the epilogue.
  void finish_through_shared(BlockRef handover, LoopRef tiles, const TargetInfo& target) {
    const int64_t most_lanes = tile_.shape.rows * tile_.shape.columns / (tile_.warps() * kWarp);
    const int64_t lanes = std::min(lanes_for(stage_of(s_, padded_.result).value(), target), most_lanes);
    for (const BlockRef block : {handover, padded_.block, padded_.result})
      s_.reverse_compute_at(block, tiles);
    follow_fragments(s_, deal_to_warps(s_, loops_inside(s_, handover, tiles), tile_));
    for (const BlockRef block : {padded_.block, padded_.result}) {
      follow_rows(s_, loops_inside(s_, block, tiles), lanes, tile_);
    }
  }

  Schedule& s_;
  const PaddedProduct& padded_;
  const GroupTile& tile_;
  const DotInstruction& dot_;
  /// The block that multiplies.
  BlockRef product_;
};

/// A thread's rows and vectors of columns alternate with its neighbours', so that they read different banks.
Tiling multiply_in_threads(Schedule& s, const PaddedProduct& padded, const GroupTile& tile) {
  const auto [row_tiles, row, row_threads] =
      split_in_three(s, padded.rows, tile.own_rows, tile.shape.rows / tile.own_rows);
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

/// Codes and their scales are copied as they are, and each lane decodes the fragments that it multiplies by.
void decode_in_registers(Schedule& s, BlockRef weights, const Tiling& tiling, const GroupTile& tile) {
  const auto is_packed = [](const Buffer& source) { return source->panel_width.has_value(); };
  const auto copies = map(filter(stage_of(s, weights).value().inputs(), is_packed),
                          [&](const Buffer& source) { return s.cache_read(weights, source, Scope::Shared); });
  s.compute_at(weights, tiling.decoding.value());
  s.set_scope(weights, Scope::Local);
  for (const BlockRef copy : copies)
    copy_as_it_lies(s, copy, tiling.steps, {kWarp, tile.warps()}, tile.stages);
  const std::vector<LoopRef> loops = own_loops(s, weights).spatial;
  deal_fragments(s, loops.back(), loops[loops.size() - 2]);
}

bool schedule_in_groups(Schedule& s, BlockRef block, bool uses_tensor_cores, const TargetInfo& target) {
  const auto product = target.has_fast_shared ? matrix_product_of(s, block) : std::nullopt;
  if (!product || !has_tiles(*product) || find_dot(*product, 1, target) != nullptr) return false;
  if (uses_tensor_cores && find_dot(*product, kWarp, target) == nullptr) return false;
  const auto tile = choose_group_tile(s, uses_tensor_cores, *product, target);
  if (!tile) return false;
  inline_padding(s, block);
  return with_epilogue_if_possible(s, [&](Schedule& t, bool fuses) {
    const TileLoops tiles = compute_in_shared_tiles(t, block, *product, *tile,
                                                    fuses ? Finish::WithEpilogue : Finish::Alone, target);
    t.bind(t.fuse(concatenated(tiles.batch, {tiles.rows, tiles.columns})), ThreadAxis::BlockX);
  });
}

}  // namespace

TileLoops compute_in_shared_tiles(Schedule& s, BlockRef block, const Contraction& product,
                                  const GroupTile& tile, Finish finish, const TargetInfo& target) {
  const PaddedProduct padded(s, block, product, tile.shape,
                             {.fuses_steps = true, .fuses_epilogue = finish != Finish::Alone});
  const bool stays_in_registers = finish == Finish::InRegisters || tile.sum_bytes() > target.shared_bytes;
  const Tiling tiling = tile.uses_tensor_cores
                            ? WarpScheduler(s, padded, tile, *find_dot(product, kWarp, target))
                                  .run(product, stays_in_registers, target)
                            : multiply_in_threads(s, padded, tile);

  const GroupShape group = {kWarp, tile.warps()};
  const auto run_of = [](const std::vector<Axis>& side) {
    return side.size() == 1 ? Expr() : side.back().extent;
  };
  copy_together(s, {padded.left, has_vectors_of_steps(product), run_of(product.steps())}, tiling.steps, group,
                tile.stages);
  if (tiling.decoding) {
    decode_in_registers(s, padded.right, tiling, tile);
  } else {
    const Expr run = run_of(is_row_major(product) ? product.columns() : product.steps());
    copy_together(s, {padded.right, true, run}, tiling.steps, group, tile.stages);
  }
  return tiling.tiles;
}

bool schedule_tensor_cores(Schedule& s, BlockRef block, const TargetInfo& target) {
  return schedule_in_groups(s, block, true, target);
}

bool schedule_shared_tiles(Schedule& s, BlockRef block, const TargetInfo& target) {
  return schedule_in_groups(s, block, false, target);
}

}  // namespace kiln::gpu
