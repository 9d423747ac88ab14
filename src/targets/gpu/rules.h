// The scheduling rules that all GPU targets share. Each reads the target's limits. No rule has been timed on
// a real GPU, so tile sizes and thresholds rest on counts of instructions and accesses.
//
// A rule gives each stage its own loops over the threads, inside the loops that the group shares. It places
// no barrier: lowering derives those, and which buffers are private.
//
// A group is what CUDA calls a block and OpenCL a work-group, a unit is a multiprocessor, and a wave is the
// threads that run in step. Fast shared memory is a store of its own, as CUDA has and a phone or a CPU has
// not.
#pragma once

#include <span>

#include "compute/stage.h"
#include "kiln/compile.h"

namespace kiln::gpu {

/// In the order in which they are tried.
std::span<const Rule> rules();

/// How many columns of weights lie side by side for this stage, best first.
std::vector<int64_t> panel_widths(const Stage& stage, const TargetInfo& target);
/// In how many parts to take a long reduction of a fixed size, whose results are too few to fill the device.
/// A second launch combines them. For a matmul that is split-K.
int64_t reduction_parts(const Stage& stage, const TargetInfo& target);

bool schedule_attention_in_blocks(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_attention(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_matvec(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_tensor_cores(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_shared_tiles(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_register_tiles(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_window(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_reduction(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_transform(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_guarded_transform(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_transpose(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_map(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_anything(Schedule& s, BlockRef block, const TargetInfo& target);

}  // namespace kiln::gpu
