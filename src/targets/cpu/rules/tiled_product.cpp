#include "targets/cpu/rules/tiled_product.h"

#include "support/containers.h"
#include "targets/cpu/rules/common.h"

namespace kiln::cpu {

TiledProduct::TiledProduct(Schedule& s, BlockRef product_block, const Contraction& product,
                           const RegisterTile& tile, const TargetInfo& target)
    : block(product_block) {
  const OwnLoops loops = own_loops(s, block);
  const std::vector<Axis>& axes = product.stage.axes;
  const auto loop_of = [&](const Axis& axis) { return loops.spatial[index_of(vars_of(axes), axis.var)]; };
  const auto is_batch = [&](const Axis& axis) {
    return !uses(vars_of(product.rows()), axis.var) && !equal(axis.var, vector_axis(product).var);
  };
  const RowAxes rows = row_axes_of(product);
  batch = map(filter(axes, is_batch), loop_of);
  row_tiles = map(rows.outer, loop_of);
  reduction = loops.reduction;
  const std::vector<LoopRef> inner_rows = map(rows.inner, loop_of);
  const LoopRef all_columns = loop_of(vector_axis(product));
  s.reorder(concatenated(concatenated(batch, row_tiles), concatenated(inner_rows, {all_columns})));

  const int64_t lanes = lanes_for(product.stage, target);
  const LoopRef all_rows = inner_rows.empty() ? s.add_unit_loop(all_columns) : as_one(s, inner_rows);
  const auto [tiles_down, row] = split_in_two(s, all_rows, tile.rows, Tail::Peel);
  const auto [tiles_across, vector, lane] =
      split_in_three(s, all_columns, tile.columns / lanes, lanes, Tail::Peel);
  row_tiles.push_back(tiles_down);
  panels = tiles_across;
  registers = {row, vector, lane};
}

TiledProduct::Groups TiledProduct::group_row_tiles(Schedule& s, int64_t per_group) const {
  const auto [groups, within] = split_in_two(s, as_one(s, row_tiles), per_group);
  return {groups, within};
}

void TiledProduct::run_in_order(Schedule& s, const std::vector<LoopRef>& outer) const {
  s.reorder(concatenated(concatenated(outer, reduction), registers));
  finish_tiles_at(s, block, outer.back(), registers);
  keep_in_registers(s, registers);
}

BlockRef copy_right_operand(Schedule& s, BlockRef block, const Contraction& product) {
  const Buffer& tensor = product.right.buffer();
  return product.right.is_decoded() ? s.decode_operand(block, tensor) : s.reindex(block, tensor);
}

}  // namespace kiln::cpu
