#pragma once

#include "targets/gpu/rules/group_tile.h"

namespace kiln::gpu {

/// The loops over the tiles of a product.
struct TileLoops {
  std::vector<LoopRef> batch;
  LoopRef rows;
  LoopRef columns;
};

/// What becomes of a tile of sums.
enum class Finish : uint8_t {
  /// The product's own result is stored.
  Alone,
  WithEpilogue,
  /// The same, by the threads that have the sums, for a group that needs its shared memory afterwards.
  InRegisters,
};

/// Schedules all that a group does for one tile.
TileLoops compute_in_shared_tiles(Schedule& s, BlockRef block, const Contraction& product,
                                  const GroupTile& tile, Finish finish, const TargetInfo& target);

}  // namespace kiln::gpu
