// A map that reads across the rows that it writes. A square tile goes through shared memory, so that both
// sides are coalesced; its rows are padded, so that a column lies in many banks.
#include "arith/typical.h"
#include "compute/pattern.h"
#include "support/containers.h"
#include "targets/choices.h"
#include "targets/gpu/rules.h"
#include "targets/gpu/rules/common.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kSide = 32;

/// Threads along x take a row, and those along y every few rows.
void spread(Schedule& s, LoopRef rows, LoopRef columns, int64_t rows_at_once) {
  const auto [turns, threads] = split_in_two(s, rows, rows_at_once);
  s.reorder({threads, columns, turns});
  s.unroll(turns);
  s.bind(threads, ThreadAxis::ThreadY);
  s.bind(columns, ThreadAxis::ThreadX);
}

}  // namespace

bool schedule_transpose(Schedule& s, BlockRef block, const TargetInfo& target) {
  if (!target.has_fast_shared || !stage_of(s, block) || !stage_of(s, block)->is_map()) return false;
  inline_maps_into(s, block);
  const Stage stage = stage_of(s, block).value();
  const auto last = contiguous_axis(stage);
  const auto crossing = last ? crossing_axis(stage, *last, kSide / 2) : std::nullopt;
  if (!crossing || typical(stage.axes[*last].extent) < kSide / 2 || target.max_threads < kSide) return false;
  const Expr& along = stage.axes[*last].var;
  const Expr& across = stage.axes[*crossing].var;
  const auto crosses = [&](const Expr& load) {
    const auto is_plain = [&](const Expr& var) {
      return index_of(load->operands, var) < load->operands.size() &&
             filter(load->operands, [&](const Expr& index) { return uses(index, var); }).size() == 1;
    };
    const auto of_its_buffer =
        filter(stage.loads(), [&](const Expr& own) { return own->buffer() == load->buffer(); });
    return stride_of(stage, load, across) == 1 && is_plain(along) && is_plain(across) &&
           of_its_buffer.size() == 1 && loads_of(load).size() == 1;
  };
  const std::vector<Expr> loads = filter(stage.loads(), crosses);
  if (loads.empty() || kSide * (kSide + 1) * size_of(loads[0].dtype()) > target.shared_bytes) return false;

  return try_steps(s, [&](Schedule& t) {
    std::vector<LoopRef> tiles = own_loops(t, block).spatial;
    const auto [row_tiles, row] = split_in_two(t, tiles[*crossing], kSide);
    const auto [column_tiles, column] = split_in_two(t, tiles[*last], kSide);
    tiles[*crossing] = row_tiles;
    tiles[*last] = column_tiles;
    t.reorder(concatenated(tiles, {row, column}));
    const BlockRef copy = t.cache_read(block, loads[0]->buffer(), Scope::Shared);
    t.compute_at(copy, tiles.back());
    const size_t strided = index_of(loads[0]->operands, along);
    t.storage_align(copy, static_cast<int>(strided), 2, 1);

    const std::vector<LoopRef> own = own_loops(t, copy).spatial;
    const std::vector<LoopRef> tile = {own[strided], own[index_of(loads[0]->operands, across)]};
    t.reorder(concatenated(filter(own, [&](LoopRef loop) { return !contains(tile, loop); }), tile));
    const auto groups = scaled_options(threads_up_to(256, target), kSide, threads_up_to(512, target));
    const int64_t rows_at_once = choose_afresh(t, "group", groups) / kSide;
    spread(t, tile[0], tile[1], rows_at_once);
    spread(t, row, column, rows_at_once);
    t.bind(as_one(t, tiles), ThreadAxis::BlockX);
  });
}

}  // namespace kiln::gpu
