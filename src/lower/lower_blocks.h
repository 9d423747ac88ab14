#pragma once

#include "ir/stmt.h"

namespace kiln {

/// Each block as its body under its predicate, with the inits before their loops. Reduction steps stay.
Stmt without_blocks(const Stmt& stmt);

}  // namespace kiln
