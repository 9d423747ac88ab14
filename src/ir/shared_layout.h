#pragma once

#include "ir/traverse.h"

namespace kiln {

/// Where the arrays of one launch lie in its shared memory.
struct SharedLayout {
  /// Each is a multiple of 16 bytes.
  BufferMap<int64_t> offsets;
  int64_t bytes = 0;
};

/// With `overlays`, two arrays may share memory if a barrier stands between the last use of one and the first
/// use of the other. Arrays whose size is not constant are left out.
SharedLayout lay_out_shared(const Stmt& launch, bool overlays);

}  // namespace kiln
