#pragma once

#include "kiln/compile.h"

namespace kiln::cpu {

/// Computes a window, with its padding and its epilogue, in register tiles. Returns the loops over those,
/// which are left serial. The block's first `kept` loops stay as they are, round the rest.
std::vector<LoopRef> tile_window(Schedule& s, BlockRef block, const TargetInfo& target, size_t kept = 0);

}  // namespace kiln::cpu
