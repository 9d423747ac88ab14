#pragma once

#include <vector>

#include "targets/cpu/rules/register_tile.h"

namespace kiln::cpu {

/// The loops of a contraction that has been cut into register tiles.
struct TiledProduct {
  BlockRef block;
  std::vector<LoopRef> batch;
  std::vector<LoopRef> row_tiles;
  LoopRef panels;
  std::vector<LoopRef> reduction;
  /// Rows, vectors and lanes.
  std::vector<LoopRef> registers;

  /// Splits the loops of a block that no step has touched.
  TiledProduct(Schedule& s, BlockRef product_block, const Contraction& product, const RegisterTile& tile,
               const TargetInfo& target);

  struct Groups {
    LoopRef groups;
    LoopRef within;
  };
  Groups group_row_tiles(Schedule& s, int64_t per_group) const;

  /// Visits the tiles in the order of `outer`, and computes and finishes each in registers.
  void run_in_order(Schedule& s, const std::vector<LoopRef>& outer) const;
};

/// Makes the block read its right operand from a copy, decoded and in the order of its loops.
BlockRef copy_right_operand(Schedule& s, BlockRef block, const Contraction& product);

}  // namespace kiln::cpu
