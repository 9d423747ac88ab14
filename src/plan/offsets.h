#pragma once

#include "graph/groups/group.h"

namespace kiln {

/// A group in which the offsets of tensors are dimensions, so that those which differ in nothing else, such
/// as the steps of an unrolled sequence, share a kernel.
struct OpenOffsets {
  Group group;
  /// From each such dimension to what a call passes for it.
  Substitution values;
};

/// The kernel still knows which power of two, up to `alignment`, divides each offset.
OpenOffsets with_open_offsets(Group group, int64_t alignment);

}  // namespace kiln
