#pragma once

#include "arith/analyzer.h"

namespace kiln {

/// The simplify pass on a part of a function, under what the analyzer knows.
Stmt simplify(const Stmt& stmt, Analyzer& analyzer);

/// In one sequence, puts constants and variables in place of their names, and drops names that nothing uses.
Stmt drop_lets(const Stmt& stmt);

}  // namespace kiln
