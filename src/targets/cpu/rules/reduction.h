#pragma once

#include <optional>
#include <vector>

#include "kiln/compile.h"

namespace kiln::cpu {

struct Rows {
  std::vector<LoopRef> loops;
  int64_t work = 0;
};

/// Runs a map or a reduction in vectors, along whatever is contiguous.
void vectorize_block(Schedule& s, BlockRef block, const TargetInfo& target);

/// Computes a map, and the reductions and maps that only it needs, one row at a time. Gives nothing, and
/// takes no step, if no reduction leads to it.
std::optional<Rows> compute_by_rows(Schedule& s, BlockRef root, const TargetInfo& target);

}  // namespace kiln::cpu
