#pragma once

#include "ir/traverse.h"

namespace kiln {

/// Where the arrays of one launch lie in its shared memory.
struct SharedLayout {
  /// Each is a multiple of 16 bytes.
  BufferMap<int64_t> offsets;
  int64_t bytes = 0;
};

/// With `overlays`, an array takes the place of those whose last use a barrier parts from its first. Arrays
/// whose size is no constant are left out.
SharedLayout lay_out_shared(const Stmt& launch, bool overlays);

}  // namespace kiln
