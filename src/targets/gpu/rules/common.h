#pragma once

#include "kiln/compile.h"
#include "targets/tiles.h"

namespace kiln::gpu {

// Moves that several GPU rules make.

/// Packed weights of a byte or less are read from so many columns at a time.
inline constexpr int64_t kCodesAtOnce = 16;

/// The lanes of the widest access to elements of this type: 16 bytes, or a texel.
int64_t lanes_for(DType dtype, const TargetInfo& target);
/// The same for the narrowest type that the stage reads or writes.
int64_t lanes_for(const Stage& stage, const TargetInfo& target);
/// The most lanes, up to `lanes`, that are sure to divide the extent.
int64_t lanes_dividing(const Expr& extent, int64_t lanes);
/// A power of two that the target allows, up to `wanted`.
int64_t threads_up_to(int64_t wanted, const TargetInfo& target);
/// How many threads keep the whole GPU busy.
int64_t threads_to_fill(const TargetInfo& target);

/// Whether the load moves by one element along the axis, at least within a panel of packed weights.
bool moves_by_one(const Stage& stage, const Expr& load, const Axis& axis);
/// Whether, of the tensor that a reduction reads most of, neighbouring results read neighbouring elements.
bool reads_across(const Stage& stage);

/// Gives each point of the loops a thread. A group is whole waves, and has up to `most` threads unless one
/// wave has more. Its size need not divide the work, since the last group has a guard.
void bind_to_grid(Schedule& s, const std::vector<LoopRef>& loops, int64_t most, const TargetInfo& target);

/// Inlines the maps that lead only to this block, unless the code would grow too large.
void inline_maps_into(Schedule& s, BlockRef root);

/// Inlines the copy into the maps that follow it element by element. Returns the last of them.
BlockRef absorb_epilogue(Schedule& s, BlockRef copy);
/// Takes the steps with their block's epilogue fused in, or if that is refused, without. Returns false if
/// both are, as may happen where symbolic extents put a proof out of reach.
bool with_epilogue_if_possible(Schedule& s, FunctionRef<void(Schedule&, bool)> steps);

}  // namespace kiln::gpu
