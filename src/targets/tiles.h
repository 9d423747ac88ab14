#pragma once

#include "support/error.h"
#include "targets/rule_tools.h"

namespace kiln {

// Moves that the rules of several targets make on loops and tiles.

/// Roughly how many operations the stage takes.
int64_t work_of(const Stage& stage);

/// The loops fused, or the only one.
LoopRef as_one(Schedule& s, const std::vector<LoopRef>& loops);

/// The first `count` of the loops.
std::vector<LoopRef> leading_loops(const std::vector<LoopRef>& loops, size_t count);

/// The loops that a split gives, for taking them by name.
template <size_t Count>
std::array<LoopRef, Count> named_parts(const std::vector<LoopRef>& loops) {
  KILN_ASSERT(loops.size() == Count);
  std::array<LoopRef, Count> parts;
  std::ranges::copy(loops, parts.begin());
  return parts;
}

// The same for the usual splits, whose outermost factor is inferred.
inline auto split_in_two(Schedule& s, LoopRef loop, int64_t inner, Tail tail = Tail::Guard) {
  return named_parts<2>(s.split(loop, {std::nullopt, inner}, tail));
}
inline auto split_in_three(Schedule& s, LoopRef loop, int64_t middle, int64_t inner,
                           Tail tail = Tail::Guard) {
  return named_parts<3>(s.split(loop, {std::nullopt, middle, inner}, tail));
}

/// Unrolls the loops of a register tile, and vectorizes the last.
void keep_in_registers(Schedule& s, const std::vector<LoopRef>& tile);

/// The largest size up to `most` that cuts `extent` into the fewest pieces, as evenly as can be.
int64_t even_piece(int64_t extent, int64_t most);

/// Unrolls all but the last of the loops.
void unroll_outer(Schedule& s, const std::vector<LoopRef>& tile);
/// The block's loops that are inside `loop`.
std::vector<LoopRef> loops_inside(const Schedule& s, BlockRef block, LoopRef loop);

/// The map that alone in the kernel reads the block's result, each element once, if there is one.
std::optional<BlockRef> follower_of(const Schedule& s, BlockRef block);
/// The same if that result need not be stored.
std::optional<BlockRef> epilogue_of(const Schedule& s, BlockRef block);
/// Inlines the padding that only this block reads.
void inline_padding(Schedule& s, BlockRef block);

/// The first axis of a map's longest run that ends at `last`. A run is axes that can be fused into one loop
/// with no division in any address, as all of `y[i, j] = x[i, j] + 1` can.
size_t start_of_run(const Stage& stage, size_t last);
/// If a load takes long strides along the output's contiguous axis `last`, the axis along which that load is
/// contiguous instead. For `y[i, j] = x[j, i]` it is `i`.
std::optional<size_t> crossing_axis(const Stage& stage, size_t last, int64_t lanes);

}  // namespace kiln
