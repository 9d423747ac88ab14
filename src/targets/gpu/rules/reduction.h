#pragma once

#include "targets/gpu/rules/common.h"

namespace kiln::gpu {

/// Computes a map, and the reductions that only it needs, a row at a time by `members` threads along x.
/// Returns the loops over the rows; or nothing if no reduction along its rows leads to it.
std::optional<std::vector<LoopRef>> compute_by_rows(Schedule& s, BlockRef root, int64_t members,
                                                    const TargetInfo& target);

}  // namespace kiln::gpu
