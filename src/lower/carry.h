#pragma once

#include "arith/analyzer.h"

namespace kiln {

// Double and rolling buffers are carried: they keep values from one iteration of their loop to the next.

/// Gets a loop from whose body the buffer's Alloc has been taken, and returns what replaces the loop; or
/// nothing, if the buffer cannot be carried.
using Carry = FunctionRef<std::optional<Stmt>(const For& loop, const Buffer& buffer, Analyzer& analyzer)>;

/// Applies `carry` to each buffer of this kind that is allocated directly in a loop, inner loops first.
/// Carrying only saves time, so where it is not possible the buffer becomes a plain one.
Function carry_buffers(const Function& function, Buffering kind, Carry carry);

/// The loop's body for use without the loop: its double and rolling buffers become plain ones, since
/// what they promise holds for no other loop.
Stmt body_without_loop(const For& loop);

}  // namespace kiln
