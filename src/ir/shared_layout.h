#pragma once

#include "ir/traverse.h"

namespace kiln {

/// Each array in shared memory takes a multiple of this many bytes.
inline constexpr int64_t kSharedAlignment = 16;

}  // namespace kiln
