#pragma once

#include <llvm/Analysis/LoopInfo.h>

#include "runtime/cpu/architecture.h"

namespace kiln::cpu {

/// Keeps the steps of an unrolled product in the order that they were written, if its sums leave few
/// registers spare. LLVM would gather the loads of neighbouring steps, and regroup integer sums to shorten
/// their chains. Either spills the tile, which halves its speed.
void pin_sums(const llvm::Loop& loop, const runtime::Architecture& arch);

}  // namespace kiln::cpu
