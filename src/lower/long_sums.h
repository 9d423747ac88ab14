#pragma once

#include "ir/stmt.h"

namespace kiln {

/// Keeps the error of each float sum from growing with its length. `body` has reduction steps, but no blocks.
Stmt compensate_long_sums(const Stmt& body);

}  // namespace kiln
