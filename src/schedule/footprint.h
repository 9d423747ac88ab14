#pragma once

#include "arith/access.h"
#include "schedule/state.h"

namespace kiln {

/// A box around what one iteration of a loop touches of a buffer, which is seen as having `shape`: its own,
/// or where that is tighter, with all but its last dimension as one.
struct Footprint {
  Shape shape;
  std::vector<Span> region;

  Expr elements() const;
};

/// Nothing, if the loop does not use the buffer.
std::optional<Footprint> footprint_of(const Site& loop, const Buffer& buffer);

}  // namespace kiln
