#include "targets/cpu/rules/tiled_product.h"

#include "support/containers.h"
#include "targets/cpu/rules/common.h"

namespace kiln::cpu {

TiledProduct::TiledProduct(Schedule& s, BlockRef product, const Contraction& c, const RegisterTile& tile,
                           const TargetInfo& target)
    : block(product) {
  const OwnLoops loops = own_loops(s, block);
  const auto loops_of = [&](const std::vector<size_t>& axes) {
    return map(axes, [&](size_t axis) { return loops.spatial[axis]; });
  };
  batch = loops_of(c.batch_axes);
  row_tiles = loops_of(c.outer_row_axes);
  reduction = loops.reduction;
  const std::vector<LoopRef> inner_rows = loops_of(c.inner_row_axes);
  const LoopRef all_columns = loops.spatial[c.column_axis];
  s.reorder(concatenated(concatenated(batch, row_tiles), concatenated(inner_rows, {all_columns})));

  const int64_t lanes = lanes_for(c.stage, target);
  const LoopRef all_rows = inner_rows.empty() ? s.add_unit_loop(all_columns) : as_one(s, inner_rows);
  const auto rows = s.split(all_rows, {std::nullopt, tile.rows}, Tail::Peel);
  const auto columns = s.split(all_columns, {std::nullopt, tile.columns / lanes, lanes}, Tail::Peel);
  row_tiles.push_back(rows[0]);
  panels = columns[0];
  registers = {rows[1], columns[1], columns[2]};
}

std::vector<LoopRef> TiledProduct::group_row_tiles(Schedule& s, int64_t per_group) const {
  return s.split(as_one(s, row_tiles), {std::nullopt, per_group});
}

void TiledProduct::run_in_order(Schedule& s, const std::vector<LoopRef>& outer) const {
  s.reorder(concatenated(concatenated(outer, reduction), registers));
  finish_tiles_at(s, block, outer.back(), registers);
  keep_in_registers(s, registers);
}

}  // namespace kiln::cpu
