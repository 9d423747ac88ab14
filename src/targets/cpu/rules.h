// The CPU's scheduling rules. They read the vector width, the number of registers and the cache sizes from
// the target, so no architecture has rules of its own.
#pragma once

#include <span>

#include "compute/stage.h"
#include "kiln/compile.h"

namespace kiln::cpu {

/// In the order in which they are tried.
std::span<const Rule> rules();

/// How many columns of constant weights the rule for this stage can read at once, best first.
std::vector<int64_t> panel_widths(const Stage& stage, const TargetInfo& target);

/// In how many parts the threads should take a reduction.
int64_t reduction_parts(const Stage& stage);

bool schedule_attention_in_blocks(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_decoding(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_attention(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_matmul(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_window(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_reduction(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_transform(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_guarded_transform(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_map(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_chain(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_procedure(Schedule& s, BlockRef block, const TargetInfo& target);
bool schedule_anything(Schedule& s, BlockRef block, const TargetInfo& target);

}  // namespace kiln::cpu
