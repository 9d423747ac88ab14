#pragma once

#include <vector>

#include "arith/linear.h"
#include "kiln/compile.h"
#include "targets/tiles.h"

namespace kiln::cpu {

// Moves that several CPU rules make.

/// The lanes of one register, for the stage's values.
int64_t lanes_for(const Stage& stage, const TargetInfo& target);

/// Whether the next step of `outer` takes the address on from where a whole run of `inner` ends, so that the
/// two act as one axis.
bool continues(const Linear& address, const Axis& outer, const Axis& inner);

/// Fuses the loops and spreads them over the cores, if the work is worth waking them for.
void parallelize(Schedule& s, const std::vector<LoopRef>& loops, int64_t work);

/// The same for as few of the outer loops as give every core a fair share.
void parallelize_outer(Schedule& s, const std::vector<LoopRef>& loops, int64_t work);

/// Splits vectors off a loop, with the last one peeled, and returns the loop that is left.
LoopRef split_off_vector(Schedule& s, LoopRef loop, int64_t lanes);

/// Makes a reduction accumulate each tile in registers, and finish it in the iteration of `loop` that
/// computed it: through its epilogue if it has one, or else by a plain copy. `tile` is the block's
/// spatial loops inside `loop`.
void finish_tiles_at(Schedule& s, BlockRef block, LoopRef loop, const std::vector<LoopRef>& tile);

/// The same for tiles that pass through memory, and are finished a vector at a time.
void finish_large_tiles_at(Schedule& s, BlockRef block, LoopRef loop, int64_t lanes);

/// Pads the rows of the block's buffer to whole vectors. If a row shared its last vector with the next row,
/// neither could be kept in registers.
void align_rows(Schedule& s, BlockRef block, LoopRef vector);

}  // namespace kiln::cpu
