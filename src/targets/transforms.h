#pragma once

#include "targets/rule_tools.h"

namespace kiln {

/// Tiles a map that chooses its formula by a short axis, as Winograd's transforms do:
///
///     y[i, c] = select(i % 2 == 0, x[i // 2, 0, c] + x[i // 2, 1, c], x[i // 2, 1, c] - x[i // 2, 2, c])
///
/// Such axes are unrolled, so that the selects fold and the formulas share their loads and sums. The match
/// goes by the selects, and not by a mark that a pass has left, so that a user's own transform is taken too.
/// If the map falls back on a direct convolution, that is computed in its tiles, where lowering can skip it
/// in the safe ones.
///
/// Returns the loops over the tiles. For any other block it takes no step and returns nothing.
std::optional<std::vector<LoopRef>> tile_transform(Schedule& s, BlockRef block, int64_t lanes, Tail tail);

/// The block that falls back on this one's result where the data says so, if that is its only reader.
std::optional<BlockRef> fallback_reader_of(const Schedule& s, BlockRef block);

}  // namespace kiln
