#pragma once

#include "arith/analyzer.h"

namespace kiln {

/// The simplify pass on a part of a function, under what the analyzer knows.
Stmt simplify(const Stmt& stmt, Analyzer& analyzer);

}  // namespace kiln
