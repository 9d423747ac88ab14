#include "targets/cpu/rules/tiled_product.h"

#include "compute/dot.h"
#include "support/containers.h"
#include "targets/cpu/rules/common.h"

namespace kiln::cpu {

namespace {

LoopRef take_last(std::vector<LoopRef>& loops) {
  const LoopRef last = loops.back();
  loops.pop_back();
  return last;
}

}  // namespace

TiledProduct::TiledProduct(Schedule& s, BlockRef product_block, const Contraction& product,
                           const RegisterTile& tile, const TargetInfo& target, size_t kept)
    : block(product_block), lanes(lanes_for(product.stage, target)) {
  const OwnLoops loops = own_loops(s, block);
  const std::vector<Axis>& axes = product.stage.axes;
  const auto place_of = [&](const Axis& axis) { return index_of(vars_of(axes), axis.var); };
  const auto loop_of = [&](const Axis& axis) { return loops.spatial[place_of(axis)]; };
  const auto loops_of = [&](const std::vector<Axis>& some) {
    return map(filter(some, [&](const Axis& axis) { return place_of(axis) >= kept; }), loop_of);
  };
  const auto is_batch = [&](const Axis& axis) {
    return !uses(vars_of(product.rows()), axis.var) && !equal(axis.var, vector_axis(product).var);
  };
  const RowAxes rows = row_axes_of(product);
  batch = loops_of(filter(axes, is_batch));
  row_tiles = loops_of(rows.outer);
  reduction = loops.reduction;
  // The block of a sum of blocks has only the first of the product's steps.
  if (dot_group(product) && reduction.size() == product.stage.reduce_axes().size())
    group = take_last(reduction);
  const std::vector<LoopRef> inner_rows = loops_of(rows.inner);
  const LoopRef all_columns = loop_of(vector_axis(product));
  s.reorder(concatenated(concatenated(batch, row_tiles), concatenated(inner_rows, {all_columns})));

  const LoopRef all_rows = inner_rows.empty() ? s.add_unit_loop(all_columns) : as_one(s, inner_rows);
  if (tile.depth > 0) {
    split_for_tile_registers(s, product, tile, all_rows, all_columns);
    return;
  }
  // With open rows the last tile needs no code of its own: lowering makes its idle rows repeat the last real
  // one.
  const auto [tiles_down, row] =
      split_in_two(s, all_rows, tile.rows, is_const(s.describe(all_rows).extent) ? Tail::Peel : Tail::Guard);
  const auto [tiles_across, vector, lane] =
      split_in_three(s, all_columns, tile.columns / lanes, lanes, Tail::Peel);
  row_tiles.push_back(tiles_down);
  panels = tiles_across;
  registers = {row, vector, lane};
}

// AMX's registers take any shape, so a last tile needs no code of its own.
void TiledProduct::split_for_tile_registers(Schedule& s, const Contraction& product, const RegisterTile& tile,
                                            LoopRef all_rows, LoopRef all_columns) {
  const auto [tiles_down, row] = split_in_two(s, all_rows, tile.rows);
  const auto [tiles_across, column] = split_in_two(s, all_columns, tile.columns);
  panels = tiles_across;
  registers = {row, column};
  if (tile.lines > 1) {
    const auto [pairs, line] = split_in_two(s, take_last(row_tiles), tile.lines);
    s.reorder({tiles_down, line});
    row_tiles.push_back(pairs);
    registers.insert(registers.begin(), line);
  }
  row_tiles.push_back(tiles_down);

  const auto first = reduction.begin() + static_cast<ptrdiff_t>(index_of(vars_of(product.stage.reduce_axes()),
                                                                         contiguous_steps(product)[0].var));
  const auto [turns, groups] = split_in_two(s, as_one(s, {first, reduction.end()}), tile.depth);
  reduction.erase(first, reduction.end());
  reduction.push_back(turns);
  depth = groups;
}

TiledProduct::Groups TiledProduct::group_row_tiles(Schedule& s, int64_t per_group, Tail tail) const {
  const auto [groups, within] = split_in_two(s, as_one(s, row_tiles), per_group, tail);
  return {groups, within};
}

void TiledProduct::run_in_order(Schedule& s, const std::vector<LoopRef>& outer) const {
  std::vector<LoopRef> inner = registers;
  if (depth) inner.insert(inner.end() - 1, *depth);
  if (group) inner.push_back(*group);
  s.reorder(concatenated(concatenated(outer, reduction), inner));
  if (depth) {
    finish_large_tiles_at(s, block, outer.back(), lanes);
  } else {
    finish_tiles_at(s, block, outer.back(), registers);
    keep_in_registers(s, registers);
  }
}

LoopRef multiply_in_place(Schedule& s, BlockRef block, const Contraction& product, const TargetInfo& target) {
  const RegisterTile tile = rank_tiles(product, target).front();
  const int64_t lanes = lanes_for(product.stage, target);
  const OwnLoops loops = own_loops(s, block);
  const LoopRef all_rows = loops.spatial[loops.spatial.size() - 2];
  const auto [row_tiles, row] =
      split_in_two(s, all_rows, tile.rows, is_const(s.describe(all_rows).extent) ? Tail::Peel : Tail::Guard);
  const auto [panels, vector, lane] =
      split_in_three(s, loops.spatial.back(), tile.columns / lanes, lanes, Tail::Peel);
  const std::vector<LoopRef> registers = {row, vector, lane};
  s.reorder(concatenated(concatenated({panels, row_tiles}, loops.reduction), registers));
  finish_tiles_at(s, block, row_tiles, registers);
  keep_in_registers(s, registers);
  return loops.reduction.back();
}

void compute_part_in(Schedule& s, BlockRef part, const TiledProduct& sum) {
  constexpr int64_t kMostUnrolledGroups = 8;
  s.compute_at(part, sum.reduction.back());
  s.set_scope(part, Scope::Local);
  std::vector<LoopRef> registers = loops_inside(s, part, sum.reduction.back());
  const LoopRef group = take_last(registers);
  const LoopRef all_groups = take_last(registers);
  const auto [vector, lane] = split_in_two(s, take_last(registers), sum.lanes);
  append(registers, std::array{vector, lane});
  // The codes that share a byte are in neighbouring groups, which then share its load.
  const auto [turns, groups] =
      split_in_two(s, all_groups, std::min(typical_extent(s, all_groups), kMostUnrolledGroups));
  s.reorder(concatenated(concatenated({turns, groups}, registers), {group}));
  align_rows(s, part, lane);
  s.unroll(groups);
  keep_in_registers(s, registers);
}

BlockRef copy_right_operand(Schedule& s, BlockRef block, const Contraction& product) {
  const Buffer& tensor = product.right.buffer();
  return product.right.is_decoded() ? s.decode_operand(block, tensor) : s.reindex(block, tensor);
}

}  // namespace kiln::cpu
