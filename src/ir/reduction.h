#pragma once

#include <span>

#include "ir/stmt.h"

namespace kiln {

/// The stores that start a reduction.
Stmt identity_stores(const Reducer& reducer, const std::vector<Buffer>& buffers, const Indices& indices);

/// Whether the variable appears in the binding of a reduction (spatial) iterator of the block.
bool drives_reduction(const Block& block, const Expr& var);
bool drives_spatial(const Block& block, const Expr& var);

/// The block's init as a block of its own, in copies of those of `loops` that are not reduction loops.
/// Placed before `loops`, which are the innermost ones around the block, it can replace the init.
Stmt init_nest(const Block& block, std::span<const For* const> loops);

/// Moves each init before its block's outermost reduction loop: this is what an init means.
Stmt separate_inits(const Stmt& stmt);

}  // namespace kiln
