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
  /// Rows, vectors and lanes. In tile registers: any lines, rows and columns.
  std::vector<LoopRef> registers;
  /// The steps that a dot instruction takes in each lane.
  std::optional<LoopRef> group;
  /// The groups that an instruction for tiles takes.
  std::optional<LoopRef> depth;
  int64_t lanes;

  /// Splits the loops of a block that no step has touched. The first `kept` stay as they are, round the rest.
  TiledProduct(Schedule& s, BlockRef product_block, const Contraction& product, const RegisterTile& tile,
               const TargetInfo& target, size_t kept = 0);

  struct Groups {
    LoopRef groups;
    LoopRef within;
  };
  Groups group_row_tiles(Schedule& s, int64_t per_group, Tail tail = Tail::Guard) const;

  /// Visits the tiles in the order of `outer`, and computes and finishes each in registers.
  void run_in_order(Schedule& s, const std::vector<LoopRef>& outer) const;

 private:
  void split_for_tile_registers(Schedule& s, const Contraction& product, const RegisterTile& tile,
                                LoopRef all_rows, LoopRef all_columns);
};

/// Computes the integer sums of one block of a sum of blocks, in registers, in each step of its tiles.
void compute_part_in(Schedule& s, BlockRef part, const TiledProduct& sum);

/// Makes the block read its right operand from a copy, decoded and in the order of its loops.
BlockRef copy_right_operand(Schedule& s, BlockRef block, const Contraction& product);

/// Tiles a small product whose last two axes are its rows and its columns, and leaves the other loops as they
/// are. Returns the loop over its steps.
LoopRef multiply_in_place(Schedule& s, BlockRef block, const Contraction& product, const TargetInfo& target);

}  // namespace kiln::cpu
