#pragma once

#include <span>

#include "compute/stage.h"
#include "kiln/compile.h"

namespace kiln::gpu {

/// In the order in which they are tried. All GPU targets have the same, and each reads the target's limits.
std::span<const Rule> rules();

/// How many columns of weights lie side by side for this stage, best first.
std::vector<int64_t> panel_widths(const Stage& stage, const TargetInfo& target);
/// In how many parts a reduction should be taken, so that all of the GPU has work.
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
