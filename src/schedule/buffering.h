#pragma once

#include <optional>

#include "arith/access.h"

namespace kiln {

// What double and rolling buffers need of the loop that they are allocated in. A schedule checks it, and
// lowering builds on it.

/// The statements of the loop's body that fill the buffer, if they can run an iteration early.
std::optional<Stmt> find_fill(const For& loop, const Buffer& buffer);

/// The part of a buffer that one iteration uses, which moves on by `step` along one dimension.
struct SlidingWindow {
  size_t dimension;
  Expr min;
  int64_t extent;
  int64_t step;

  /// Whether the previous iteration's window had this element too.
  Expr is_old(const For& loop, const Indices& element) const {
    return (loop.var > loop.start) & (element[dimension] < min + (extent - step));
  }
};

std::optional<SlidingWindow> find_sliding_window(const For& loop, const Buffer& buffer, Analyzer& analyzer);

/// Whether there is such a window, and its old elements really have been computed before.
bool can_roll(const For& loop, const Buffer& buffer, Analyzer& analyzer);

}  // namespace kiln
