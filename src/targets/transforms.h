#pragma once

#include "targets/rule_tools.h"

namespace kiln {

/// Tiles a map that chooses its formula by a short axis, as Winograd's transforms do. Such axes are
/// unrolled, so that the choices fold and the formulas share their loads and sums. What it falls back on is
/// computed in its tiles, where lowering can skip it. Returns the loops over
/// the tiles; or nothing, having taken no step, for any other block.
std::optional<std::vector<LoopRef>> tile_transform(Schedule& s, BlockRef block, int64_t lanes, Tail tail);

/// The block that falls back on this one's result where the data says so, if that is its only reader.
std::optional<BlockRef> fallback_reader_of(const Schedule& s, BlockRef block);

}  // namespace kiln
