#pragma once

#include <vector>

#include "ir/stmt.h"

namespace kiln {

/// Allocates each buffer but the parameters in the innermost loop around all its uses, just before the first.
Stmt with_allocations(const Stmt& body, const std::vector<Buffer>& parameters);

}  // namespace kiln
