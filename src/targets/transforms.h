#pragma once

#include "targets/rule_tools.h"

namespace kiln {

/// Tiles a map that chooses its formula by a short axis, as Winograd's transforms do. Such axes are
/// unrolled, so that the choices fold and the formulas share their loads and sums. Returns the loops over
/// the tiles; or nothing, having taken no step, for any other block.
std::optional<std::vector<LoopRef>> tile_transform(Schedule& s, BlockRef block, int64_t lanes, Tail tail);

}  // namespace kiln
