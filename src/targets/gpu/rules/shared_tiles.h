#pragma once

#include "targets/gpu/rules/product.h"

namespace kiln::gpu {

/// On every target, whatever its own `warp_size`.
inline constexpr int64_t kWarp = 32;

/// How a group shares out a tile of the result. Its threads are a warp along x, and warps along y.
struct GroupTile {
  TileShape shape;
  /// Of each thread, or with tensor cores of each warp.
  int64_t own_rows = 1;
  int64_t own_columns = 1;
  bool uses_tensor_cores = false;
  /// How many steps' operands it holds. All but the first are on their way.
  int64_t stages = 1;

  int64_t warps() const;
  int64_t shared_bytes(const Contraction& product) const;
};

/// The first of the target's instructions with which a warp can multiply these operands; or null.
const DotInstruction* find_warp_dot(const Contraction& product, const TargetInfo& target);

/// The loops over the tiles of a product.
struct TileLoops {
  std::vector<LoopRef> batch;
  LoopRef rows;
  LoopRef columns;
};

/// Schedules all that a group does for one tile.
TileLoops compute_in_shared_tiles(Schedule& s, BlockRef block, const Contraction& product,
                                  const GroupTile& tile, bool fuses_epilogue, const TargetInfo& target);

}  // namespace kiln::gpu
